"""This package measures text and tokenizers, and gives the confidence intervals."""
