"""`subwordlab explain` shows one step of tokenizing, training or decoding on your own input."""
