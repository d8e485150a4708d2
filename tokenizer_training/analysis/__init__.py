"""Measures of text and tokenizers, with their confidence intervals."""
