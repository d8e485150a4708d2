"""`encode` writes a corpus as token ids for another trainer. Start with `api.py`."""
