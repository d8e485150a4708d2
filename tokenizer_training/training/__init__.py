"""Count the words of a corpus, train tokenizers on them, and save those."""
