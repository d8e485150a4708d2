"""What goes to disk: fingerprints, provenance, output folders and the cache."""
