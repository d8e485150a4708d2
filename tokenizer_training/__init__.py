"""Text in, tokenizers and measurements out. Imports neither torch nor transformers."""
