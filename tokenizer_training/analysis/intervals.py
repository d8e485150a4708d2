"""How far a figure would move on other text of the same kind."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.95
FEWEST_BLOCKS = 10
_USUAL_BLOCKS, _RESAMPLES = 30, 4000


@dataclass(frozen=True, kw_only=True)
class Interval:
    low: float
    high: float
    level: float
    method: str


def ratio_interval(tops: NDArray[Any], bottoms: NDArray[Any]) -> Interval | None:
    """Of `tops.sum() / bottoms.sum()`, given for consecutive parts of a text.

    Neighbouring parts are alike, so it resamples blocks of them, of about equal size.
    """
    wanted = max(_USUAL_BLOCKS, math.isqrt(len(tops)))
    places = (np.cumsum(bottoms) - bottoms) * wanted // bottoms.sum()
    _, block_of_part = np.unique(places, return_inverse=True)
    tops, bottoms = np.bincount(block_of_part, tops), np.bincount(block_of_part, bottoms)
    if (blocks := len(tops)) < FEWEST_BLOCKS:
        return None
    drawn = np.random.default_rng(0).integers(blocks, size=(_RESAMPLES, blocks))
    # Plain percentiles are too narrow for few blocks. These are Hesterberg's expanded ones.
    tail = NormalDist().cdf(-math.sqrt(blocks / (blocks - 1)) * t_quantile(blocks - 1))
    low, high = np.quantile(tops[drawn].sum(1) / bottoms[drawn].sum(1), [tail, 1 - tail])
    method = f"bootstrap of {blocks} contiguous blocks"
    return Interval(low=float(low), high=float(high), level=LEVEL, method=method)


def t_quantile(freedom: int) -> float:
    """Student's two-sided one at LEVEL, by Fisher's series: within 0.002 from 9 degrees up."""
    z = NormalDist().inv_cdf((1 + LEVEL) / 2)
    terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + sum(term / freedom**power for power, term in enumerate((*terms, third), 1))
