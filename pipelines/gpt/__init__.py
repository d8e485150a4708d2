"""The model: windows, optimizer, training, scoring and decoding. Only this imports torch."""
