"""This package reads text and makes tokenizers. It imports neither torch nor transformers."""
