"""Hash values and files, and sign a card with its hash to show whether it has been edited.

Fingerprints guard against staleness, not against tampering.
"""

import hashlib
import re
from pathlib import Path

import msgspec
import xxhash

CARD_FILE = "README.md"
_CHECKSUM = re.compile(r"\n*<!-- Made by subwordlab: ([0-9a-f]{32}) -->\n?")


def fingerprint(*parts: object) -> str:
    """Return a hash of any values that JSON can hold, dataclasses included."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts, order="sorted"))


def file_fingerprint(path: Path) -> str:
    """Return a hash of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def with_checksum(card: str) -> str:
    """Return the card with an up-to-date checksum comment at its end."""
    text = _without_checksum(card)
    return f"{text}\n<!-- Made by subwordlab: {fingerprint(text)} -->\n"


def has_valid_checksum(card: str) -> bool:
    """Return whether the card is exactly as subwordlab wrote it."""
    return _CHECKSUM.findall(card) == [fingerprint(_without_checksum(card))]


def has_checksum(path: Path) -> bool:
    """Return whether subwordlab wrote the file with a checksum, even if it is edited since."""
    return bool(_CHECKSUM.search(path.read_text("utf-8", errors="replace")))


def is_edited(path: Path) -> bool:
    """Return whether the file exists, and the user wrote or edited it."""
    return path.exists() and not has_valid_checksum(path.read_bytes().decode(errors="replace"))


def _without_checksum(card: str) -> str:
    """Return the text to hash. Line ends are normalised, since Git and editors change them."""
    return _CHECKSUM.sub("\n", card.replace("\r\n", "\n")).rstrip() + "\n"
