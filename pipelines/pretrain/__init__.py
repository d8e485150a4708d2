"""`subwordlab pretrain` trains a small GPT-2 on one tokenizer."""
