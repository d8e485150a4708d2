"""Train any causal language model. Start with `train.py`."""
