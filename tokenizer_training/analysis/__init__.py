"""Measurements of text and of tokenizers."""
