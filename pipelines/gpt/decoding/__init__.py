"""This package turns prompts into generated text."""
