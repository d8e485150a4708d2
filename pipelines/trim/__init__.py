"""`trim` removes the tokens that a tokenizer or a model does not need. Start with `api.py`."""
