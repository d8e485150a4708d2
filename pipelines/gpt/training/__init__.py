"""This package plans and runs the training of a causal language model."""
