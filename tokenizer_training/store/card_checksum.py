"""A card ends in a fingerprint of itself, so that an edit shows, here or on the Hub."""

import re
from pathlib import Path

from tokenizer_training.store.fingerprints import fingerprint

CARD_FILE = "README.md"
_CHECKSUM = re.compile(r"\n*<!-- Made by subwordlab: ([0-9a-f]{32}) -->\n?")


def _without_checksum(card: str) -> str:
    """Git on Windows changes line ends, and an editor the last one. Neither is an edit."""
    return _CHECKSUM.sub("\n", card.replace("\r\n", "\n")).rstrip() + "\n"


def with_checksum(card: str) -> str:
    text = _without_checksum(card)
    return f"{text}\n<!-- Made by subwordlab: {fingerprint(text)} -->\n"


def has_checksum(card: str) -> bool:
    """Whether it began as ours, edited since or not."""
    return bool(_CHECKSUM.search(card))


def has_valid_checksum(card: str) -> bool:
    return _CHECKSUM.findall(card) == [fingerprint(_without_checksum(card))]


def has_edited_card(folder: Path) -> bool:
    """One that the user wrote or edited, which is therefore never replaced or removed."""
    path = folder / CARD_FILE
    return path.exists() and not has_valid_checksum(path.read_bytes().decode(errors="replace"))
