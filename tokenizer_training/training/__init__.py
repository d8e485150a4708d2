"""This package counts the words of a corpus, trains tokenizers on them, and saves those."""
