"""`extend` adds a domain's tokens to an existing tokenizer or model. Start with `api.py`."""
