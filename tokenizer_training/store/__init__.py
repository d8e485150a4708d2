"""This package handles what goes to disk: fingerprints, provenance, outputs and the cache."""
