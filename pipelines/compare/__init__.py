"""`subwordlab compare` measures tokenizers on each corpus, without training a model."""
