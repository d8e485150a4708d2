"""Finds the words of a text by a pattern, and counts them."""

import re
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import regex

from tokenizer_training.errors import UserError

PUNCTUATION = r"""[,.:;?_!"()']|--"""
WORD_PATTERNS = {
    "unicode": r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['’][\p{L}\p{M}]+)*",
    "english": r"[A-Za-z]+(?:'[A-Za-z]+)?",
    "punctuation": rf"""{PUNCTUATION}|(?:[^\s,.:;?_!"()'-]|-(?!-))+""",
}
# The same for text that is all ASCII, where the standard library's engine is twice as fast.
_FOR_ASCII = {
    name: re.compile(
        pattern.replace(r"\p{L}", "A-Za-z").replace(r"\p{N}", "0-9").replace(r"\p{M}", ""), re.ASCII
    )
    for name, pattern in WORD_PATTERNS.items()
}
# The user's own pattern gets this long, and as much again for each million characters.
SECONDS_ALLOWED = 3.0
# No spaced language has words this long on average.
LONGEST_USUAL_WORD = 30


class WordFinder:
    def __init__(self, pattern: str) -> None:
        pattern = pattern.lower() if pattern.lower() in WORD_PATTERNS else pattern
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
            return (_FOR_ASCII[self._name] if text.isascii() else self._pattern).findall(text)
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
    first_places: "array[int]" = field(default_factory=lambda: array("q"))
    """For each type in turn, the number of words up to its first use."""

    def add(self, words: list[str]) -> None:
        self.counts.update(words)
        # A Counter keeps its words in the order found, so one pass finds where each new one is.
        new = [*islice(reversed(self.counts), len(self.counts) - len(self.first_places))]
        place = 0
        for word in reversed(new):
            place = words.index(word, place)
            self.first_places.append(self.total + place + 1)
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
