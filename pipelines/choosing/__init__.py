"""Choose the tokenizer for the model of a run. Start with `choose.py`."""
