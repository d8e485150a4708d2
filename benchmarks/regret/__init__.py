"""This benchmark measures how much worse the tokenizer that `run` chooses is than a grid's best."""
