"""From training text to a saved tokenizer."""
