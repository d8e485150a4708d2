"""Handle what goes to disk: fingerprints, provenance, atomic writes, the cache and upgrades."""
