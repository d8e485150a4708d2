"""A card ends in a fingerprint of itself, so that an edit shows, here or on the Hub."""

import re
from pathlib import Path

from tokenizer_training.store.fingerprints import fingerprint

CARD_FILE = "README.md"
_SEAL = re.compile(r"\n*<!-- Made by subwordlab: ([0-9a-f]{32}) -->\n?")


def _unsealed(card: str) -> str:
    """Git on Windows changes line ends, and an editor the last one. Neither is an edit."""
    return _SEAL.sub("\n", card.replace("\r\n", "\n")).rstrip() + "\n"


def sealed(card: str) -> str:
    text = _unsealed(card)
    return f"{text}\n<!-- Made by subwordlab: {fingerprint(text)} -->\n"


def had_seal(card: str) -> bool:
    """Whether it began as ours, edited since or not."""
    return bool(_SEAL.search(card))


def is_sealed(card: str) -> bool:
    return _SEAL.findall(card) == [fingerprint(_unsealed(card))]


def has_users_card(folder: Path) -> bool:
    """One that the user wrote or edited, which is therefore never replaced or removed."""
    path = folder / CARD_FILE
    return path.exists() and not is_sealed(path.read_bytes().decode(errors="replace"))
