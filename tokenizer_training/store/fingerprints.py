"""Short names for content. They guard against staleness, not against tampering."""

from pathlib import Path

import msgspec
import xxhash


def fingerprint(*parts: object) -> str:
    """Of any values that JSON can hold, dataclasses included."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts, order="sorted"))


def file_fingerprint(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
