"""`subwordlab rank` ranks tokenizers by pretraining the same small model on each."""
