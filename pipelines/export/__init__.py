"""`subwordlab export` writes a tokenizer or a model for llama.cpp or tiktoken, and verifies it."""
