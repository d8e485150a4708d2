"""Our own GPT-2, and the `evaluate` metric for bits per byte."""
