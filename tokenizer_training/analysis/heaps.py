"""Heaps' law, V = k T^beta: how the number of types V grows with the number of words T."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

POINTS = 50
# The law fails over the first words, where nearly each one is new.
FIRST_POINT = 1000
MIN_WORDS = 2 * FIRST_POINT


@dataclass(frozen=True)
class Heaps:
    """Every value is None for a text of fewer than 2,000 words."""

    k: float | None = None
    beta: float | None = None
    r2: float | None = None
    types_at_ten_times: int | None = None
    points: tuple[tuple[int, int], ...] = ()
    """Words read, and types found by then."""


def fit_heaps(first_places: Sequence[int], words: int) -> Heaps:
    """By least squares on log-log, at points evenly spaced in log T."""
    if words < MIN_WORDS:
        return Heaps()
    read = np.unique(np.geomspace(FIRST_POINT, words, POINTS).round().astype(np.int64))
    types = np.searchsorted(first_places, read, side="right")
    x, y = np.log(read), np.log(types)
    grows = types[-1] > types[0]
    beta, log_k = np.polyfit(x, y, 1) if grows else (0.0, y[0])
    return Heaps(
        k=float(np.exp(log_k)),
        beta=float(beta),
        r2=float(np.corrcoef(x, y)[0, 1] ** 2) if grows else None,
        types_at_ten_times=round(float(np.exp(log_k) * (10 * words) ** beta)),
        points=tuple(zip(read.tolist(), types.tolist(), strict=True)),
    )
