"""Read text and make tokenizers, without importing torch or transformers."""
