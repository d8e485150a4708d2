"""This module finds the words of a text by a regular expression, and counts them."""

import re
import time
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, count, islice

import regex

from tokenizer_training.batching import batch_by_size
from tokenizer_training.errors import UserError

PUNCTUATION = r"""[,.:;?_!"()']|--"""
WORD_PATTERNS = {
    "unicode": r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*(?:['’][\p{L}\p{M}]+)*",
    "english": r"[A-Za-z]+(?:'[A-Za-z]+)?",
    "punctuation": rf"""{PUNCTUATION}|(?:[^\s,.:;?_!"()'-]|-(?!-))+""",
}
# On ASCII text, the standard library's engine is twice as fast.
_ASCII_PATTERNS = {
    name: re.compile(
        pattern.replace(r"\p{L}", "A-Za-z").replace(r"\p{N}", "0-9").replace(r"\p{M}", ""), re.ASCII
    )
    for name, pattern in WORD_PATTERNS.items()
}
# The user's own pattern gets this long, and as much again for each million characters.
MAX_PATTERN_SECONDS = 3.0
# No spaced language has words this long on average.
MAX_MEAN_WORD_CHARACTERS = 30


class WordFinder:
    """A `WordFinder` applies a named pattern, or the user's own under a time limit."""

    def __init__(self, pattern: str) -> None:
        pattern = pattern.lower() if pattern.lower() in WORD_PATTERNS else pattern
        self._name = pattern
        self._seconds_left = MAX_PATTERN_SECONDS
        try:
            self._pattern = regex.compile(WORD_PATTERNS.get(pattern, pattern))
        except (regex.error, RecursionError, OverflowError) as error:
            raise UserError(
                f"--pattern {pattern!r} is neither {', '.join(WORD_PATTERNS)} nor a regular "
                f"expression: {error}."
            ) from None

    def find(self, text: str) -> list[str]:
        """Return the non-empty whole matches, whatever groups the pattern has."""
        if self._name in WORD_PATTERNS:
            return (_ASCII_PATTERNS[self._name] if text.isascii() else self._pattern).findall(text)
        self._seconds_left += MAX_PATTERN_SECONDS * len(text) / 1e6
        started = time.monotonic()
        try:
            matches = self._pattern.finditer(text, timeout=max(self._seconds_left, 0.001))
            return [word for match in matches if (word := match[0])]
        except (TimeoutError, MemoryError):
            raise UserError(
                f"--pattern {self._name!r} ran past its time limit. Nested repeats such as (a+)+ "
                "do that; simplify it."
            ) from None
        finally:
            # Unused time does not pile up, or a runaway late in a large corpus could last minutes.
            elapsed = time.monotonic() - started
            self._seconds_left = min(MAX_PATTERN_SECONDS, self._seconds_left - elapsed)


@dataclass
class WordCounts:
    """`WordCounts` holds the count of each word, and where each first and last occurred."""

    counts: Counter[str] = field(default_factory=Counter)
    total: int = 0
    first_positions: "array[int]" = field(default_factory=lambda: array("q"))
    """For each distinct word in turn, the number of words up to its first occurrence."""
    last_positions: dict[str, int] = field(default_factory=dict)
    """The same for its last occurrence."""

    def add(self, words: list[str]) -> None:
        """Count the next words of the text."""
        self.counts.update(words)
        # A Counter keeps its words in the order found, so one pass finds where each new one is.
        new_words = [*islice(reversed(self.counts), len(self.counts) - len(self.first_positions))]
        position = 0
        for word in reversed(new_words):
            position = words.index(word, position)
            self.first_positions.append(self.total + position + 1)
        self.last_positions.update(zip(words, count(self.total + 1)))
        self.total += len(words)


def count_words(texts: Iterable[str], finder: WordFinder) -> WordCounts:
    """Count the words of consecutive texts."""
    counts = WordCounts()
    for batch in batch_by_size(map(finder.find, texts), len, 50_000):
        counts.add([*chain.from_iterable(batch)])
    return counts
