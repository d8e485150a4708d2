"""`subwordlab stats` counts the documents, scripts and words of each corpus."""
