"""Find and count the words of a text, and fit Heaps' law to their growth."""

import math
import re
import time
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, count, islice

import numpy as np
import regex

from tokenizer_training.errors import UserError
from tokenizer_training.processes import batch_by_size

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
_HEAPS_POINTS = 50
# Heaps' law fails over the first words, where nearly each one is new.
_FIRST_POINT_WORDS = 1000
MIN_WORDS = 2 * _FIRST_POINT_WORDS
# These were chosen on real text of several kinds. The exponent keeps falling as a text grows.
_EXPONENT_POWER, _LOW, _HIGH = 1.2, 0.8, 1.3
_BURST_SHARE, _BURST_WEIGHT = 0.05, 2


class WordFinder:
    """A named pattern for words, or the user's own under a time limit."""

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
    """The count of each word, and where each first and last occurred."""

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


@dataclass(frozen=True)
class Heaps:
    """A fit of Heaps' law. Every value is None for a text of under 2,000 words."""

    k: float | None = None
    beta: float | None = None
    r2: float | None = None
    types_at_ten_times: int | None = None
    """The types to expect in ten times the text. The fit overestimates them, so it is not used."""
    types_at_ten_times_range: tuple[int, int] | None = None
    points: tuple[tuple[int, int], ...] = ()
    """Pairs of words read and types (distinct words) found by then."""


def fit_heaps(text: WordCounts) -> Heaps:
    """Fit by least squares on log-log axes, and predict the types of ten times the text."""
    if (words := text.total) < MIN_WORDS:
        return Heaps()
    counts = np.unique(np.geomspace(_FIRST_POINT_WORDS, words, _HEAPS_POINTS).round().astype(int))
    types = np.searchsorted(text.first_positions, counts, side="right")
    x, y = np.log(counts), np.log(types)
    grows = types[-1] > types[0]
    beta, log_k = np.polyfit(x, y, 1) if grows else (0.0, y[0])
    expected, low, high = _predict_types(text)
    return Heaps(
        k=float(np.exp(log_k)),
        beta=float(beta),
        r2=float(np.corrcoef(x, y)[0, 1] ** 2) if grows else None,
        types_at_ten_times=expected,
        types_at_ten_times_range=(low, high),
        points=tuple(zip(counts.tolist(), types.tolist(), strict=True)),
    )


def _predict_types(text: WordCounts) -> tuple[int, int, int]:
    """Return the likeliest, lowest and highest number of types in ten times the text."""
    types = len(text.counts)
    # Both estimate the exponent at the text's end. Good and Turing's holds for shuffled words.
    good_turing = sum(count == 1 for count in text.counts.values()) / types
    slope = math.log(types / bisect_right(text.first_positions, text.total / 4), 4)
    expected = types * 10 ** (((good_turing + slope) / 2) ** _EXPONENT_POWER)
    # Words that recur only within one short stretch show that the subject keeps changing, as it
    # does between the files of a program. Such text can bring many more new words.
    reaches = np.fromiter(text.last_positions.values(), np.int64) - np.array(text.first_positions)
    bursts = np.mean((reaches > 0) & (reaches < _BURST_SHARE * text.total))
    high = min(_HIGH * expected * 10 ** (_BURST_WEIGHT * bursts), types + 9 * text.total)

    def rounded(value: float) -> int:
        return max(types, round(float(f"{min(value, high):.2g}")))

    return rounded(expected), rounded(_LOW * expected), rounded(high)
