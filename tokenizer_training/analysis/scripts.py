"""Find which writing systems (scripts) a text uses."""

from collections import Counter
from functools import cache

import numpy as np
from fontTools import unicodedata

_UNSPACED = {"Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"}
_NO_SCRIPT = {"Common", "Inherited", "Unknown"}


def unspaced_script(shares: dict[str, float]) -> str | None:
    """Return a script written without spaces, if it is more than a tenth of the text."""
    return next((name for name, share in shares.items() if name in _UNSPACED and share > 0.1), None)


@cache
def script_of(character: str) -> str | None:
    """Return the name of a character's script. Digits, spaces and symbols have none."""
    script: str = unicodedata.script_name(unicodedata.script(character))
    return None if script in _NO_SCRIPT else script


class CharacterCounts:
    """The number of times that each Unicode code point occurs."""

    def __init__(self) -> None:
        self._counts = np.zeros(0x110000, np.int64)

    def add(self, text: str) -> None:
        """Count the characters of `text`."""
        counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), np.uint32))
        self._counts[: len(counts)] += counts

    @property
    def total(self) -> int:
        return int(self._counts.sum())

    def script_shares(self) -> dict[str, float]:
        """Return each script's share, largest first. Digits and spaces belong to no script."""
        scripts: Counter[str] = Counter()
        for code in np.flatnonzero(self._counts).tolist():
            if script := script_of(chr(code)):
                scripts[script] += int(self._counts[code])
        return {script: count / scripts.total() for script, count in scripts.most_common()}
