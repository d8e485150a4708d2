"""From a CORPUS argument to stored passages, and their split."""
