"""Fit Heaps' law, V = k T^beta, and predict how the V distinct words among T words will grow."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from tokenizer_training.analysis.words import WordCounts

_POINTS = 50
# The law fails over the first words, where nearly each one is new.
_FIRST_POINT_WORDS = 1000
MIN_WORDS = 2 * _FIRST_POINT_WORDS
# These were chosen on real text of several kinds. The exponent keeps falling as a text grows.
_EXPONENT_POWER, _LOW, _HIGH = 1.2, 0.8, 1.3
_BURST_SHARE, _BURST_WEIGHT = 0.05, 2


@dataclass(frozen=True)
class Heaps:
    """`Heaps` is a fit of Heaps' law. Every value is None for a text of under 2,000 words."""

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
    counts = np.unique(np.geomspace(_FIRST_POINT_WORDS, words, _POINTS).round().astype(np.int64))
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
