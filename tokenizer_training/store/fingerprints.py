"""This module hashes content. Its fingerprints guard against staleness, not against tampering."""

import hashlib
from pathlib import Path

import msgspec
import xxhash


def fingerprint(*parts: object) -> str:
    """Return a hash of any values that JSON can hold, dataclasses included."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts, order="sorted"))


def file_fingerprint(path: Path) -> str:
    """Return a hash of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
