"""This module fits Heaps' law, V = k T^beta, where V counts the distinct words among T words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_POINTS = 50
# The law fails over the first words, where nearly each one is new.
_FIRST_POINT_WORDS = 1000
MIN_WORDS = 2 * _FIRST_POINT_WORDS


@dataclass(frozen=True)
class Heaps:
    """`Heaps` is a fit of Heaps' law. Every value is None for a text of under 2,000 words."""

    k: float | None = None
    beta: float | None = None
    r2: float | None = None
    types_at_ten_times: int | None = None
    points: tuple[tuple[int, int], ...] = ()
    """Pairs of words read and types (distinct words) found by then."""


def fit_heaps(first_positions: Sequence[int], words: int) -> Heaps:
    """Fit by least squares on log-log axes. `first_positions` says where each type first occurs."""
    if words < MIN_WORDS:
        return Heaps()
    counts = np.unique(np.geomspace(_FIRST_POINT_WORDS, words, _POINTS).round().astype(np.int64))
    types = np.searchsorted(first_positions, counts, side="right")
    x, y = np.log(counts), np.log(types)
    grows = types[-1] > types[0]
    beta, log_k = np.polyfit(x, y, 1) if grows else (0.0, y[0])
    return Heaps(
        k=float(np.exp(log_k)),
        beta=float(beta),
        r2=float(np.corrcoef(x, y)[0, 1] ** 2) if grows else None,
        types_at_ten_times=round(float(np.exp(log_k) * (10 * words) ** beta)),
        points=tuple(zip(counts.tolist(), types.tolist(), strict=True)),
    )
