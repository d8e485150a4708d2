"""`subwordlab check` finds what will go wrong with a tokenizer or a model."""
