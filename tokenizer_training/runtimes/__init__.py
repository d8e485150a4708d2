"""Find which other runtimes can express a tokenizer, and in what form."""
