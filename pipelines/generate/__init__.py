"""`subwordlab generate` samples text from a causal language model."""
