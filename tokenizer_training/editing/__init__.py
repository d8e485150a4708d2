"""Add tokens for a domain to an existing tokenizer. Start with `extension.py`."""
