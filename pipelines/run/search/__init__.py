"""This package searches for the vocabulary size, pre-tokenizer and algorithm that suit a text."""
