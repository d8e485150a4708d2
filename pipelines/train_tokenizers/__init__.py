"""`subwordlab train-tokenizers` trains a tokenizer for each algorithm and vocabulary size."""
