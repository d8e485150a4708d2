"""`subwordlab score` measures a causal language model in bits per byte and perplexity."""
