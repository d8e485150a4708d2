"""Finds the words of a text by a pattern, and counts them."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import regex

from tokenizer_training.errors import UserError

_MARKS = r"""[,.:;?_!"()']|--"""
WORD_PATTERNS = {
    "unicode": r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['’][\p{L}\p{M}]+)*",
    "english": r"[A-Za-z]+(?:'[A-Za-z]+)?",
    "punctuation": rf"""{_MARKS}|(?:[^\s,.:;?_!"()'-]|-(?!-))+""",
}
# The user's own pattern gets this long, and as much again for each million characters.
SECONDS_ALLOWED = 3.0


class WordFinder:
    def __init__(self, pattern: str) -> None:
        self._name = pattern
        self._seconds_left = SECONDS_ALLOWED
        try:
            self._pattern = regex.compile(WORD_PATTERNS.get(pattern, pattern))
        except (regex.error, RecursionError, OverflowError) as error:
            raise UserError(
                f"--pattern {pattern!r} is neither {', '.join(WORD_PATTERNS)} nor a regular "
                f"expression: {error}."
            ) from None

    def find(self, text: str) -> list[str]:
        """Whole matches, whatever groups the pattern has. An empty match is no word."""
        if self._name in WORD_PATTERNS:
            return self._pattern.findall(text)
        self._seconds_left += SECONDS_ALLOWED * len(text) / 1e6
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
            self._seconds_left = min(
                SECONDS_ALLOWED, self._seconds_left - (time.monotonic() - started)
            )


@dataclass
class WordCounts:
    counts: Counter[str] = field(default_factory=Counter)
    total: int = 0
    first_places: list[int] = field(default_factory=list)
    """For each type, the number of words up to its first use, in no particular order."""

    def add(self, words: list[str]) -> None:
        first = dict(
            zip(reversed(words), range(self.total + len(words), self.total, -1), strict=True)
        )
        self.first_places.extend(place for word, place in first.items() if word not in self.counts)
        self.counts.update(words)
        self.total += len(words)


def count_words(texts: Iterable[str], finder: WordFinder) -> WordCounts:
    counts = WordCounts()
    for words in _in_large_lists(map(finder.find, texts)):
        counts.add(words)
    return counts


def _in_large_lists(lists: Iterable[list[str]]) -> Iterator[list[str]]:
    held: list[str] = []
    for words in lists:
        held += words
        if len(held) > 50_000:
            yield held
            held = []
    yield held
