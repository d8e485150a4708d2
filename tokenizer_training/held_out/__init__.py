"""Keep held-out text apart from training text: splits, mixes, near-duplicates, contamination."""
