"""From a TOKENIZER argument to something that splits text."""
