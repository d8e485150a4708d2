"""`subwordlab push` uploads a tokenizer or a model to the Hugging Face Hub."""
