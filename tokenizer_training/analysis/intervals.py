"""How far a figure would move on other text of the same kind, and under other seeds."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.95
MIN_BLOCKS, USUAL_BLOCKS = 10, 30
_RESAMPLES = 4000

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)
# Above this many degrees of freedom, the density is too narrow for nodes over its whole range.
_WIDE_DENSITY_DOF = 1000


@dataclass(frozen=True, kw_only=True)
class Interval:
    low: float
    high: float
    level: float
    method: str


def ratio_interval(tops: NDArray[Any], bottoms: NDArray[Any]) -> Interval | None:
    """Of `tops.sum() / bottoms.sum()`, given for consecutive parts of a text.

    It is by percentiles, so that of a share stays above 0.
    """
    found = Estimate.of(tops, bottoms)
    if (blocks := found.blocks) < MIN_BLOCKS:
        return None
    # Plain percentiles are too narrow for few blocks. These are Hesterberg's expanded ones.
    tail = NormalDist().cdf(-math.sqrt(found.widening) * t_quantile(LEVEL, blocks - 1))
    low, high = np.quantile(found.resampled, [tail, 1 - tail])
    return Interval(low=float(low), high=float(high), level=LEVEL, method=_method(blocks))


class _Spread(NamedTuple):
    variance: float
    freedom: int


@dataclass(frozen=True, eq=False)
class Estimate:
    """A ratio of sums. Two on the same parts of a text can be subtracted, which pairs them."""

    value: float
    resampled: NDArray[np.float64]
    residuals: NDArray[np.float64]
    """Of each block, how far it pulls the value."""
    seed_spreads: tuple[_Spread, ...] = ()

    @classmethod
    def of(cls, tops: NDArray[Any], bottoms: NDArray[Any]) -> "Estimate":
        """Of a figure that no seed moves. Equal `bottoms` give equal draws."""
        tops, bottoms = _in_blocks(tops, bottoms)
        value, drawn = float(tops.sum() / bottoms.sum()), _times_drawn(len(tops))
        return cls(
            value, drawn @ tops / (drawn @ bottoms), (tops - value * bottoms) / bottoms.sum()
        )

    @classmethod
    def over_seeds(cls, tops: NDArray[Any], bottoms: NDArray[Any]) -> "Estimate":
        """`tops` has a row for each seed."""
        ratios, seeds = tops.sum(1) / bottoms.sum(), len(tops)
        variance = float(ratios.var(ddof=1)) / seeds if seeds > 1 else math.inf
        return replace(cls.of(tops.mean(0), bottoms), seed_spreads=(_Spread(variance, seeds - 1),))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value,
            self.resampled - other.resampled,
            self.residuals - other.residuals,
            self.seed_spreads + other.seed_spreads,
        )

    @property
    def blocks(self) -> int:
        return len(self.residuals)

    @property
    def widening(self) -> float:
        """Of the draws' variance, which is too small if blocks are few or neighbours alike."""
        own, shared = self.residuals @ self.residuals, self.residuals[1:] @ self.residuals[:-1]
        likeness = max(0.0, float(shared / own)) if own else 0.0
        return (1 + 2 * likeness) * self.blocks / (self.blocks - 1)

    @property
    def interval(self) -> Interval | None:
        """None with too little text, or with a single seed."""
        if (found := self._error()) is None:
            return None
        reach, method = found[0] * t_quantile(LEVEL, found[1]), _method(self.blocks)
        if self.seed_spreads:
            method = f"t over {self.seed_spreads[0].freedom + 1} seeds, joined with a {method}"
        return Interval(low=self.value - reach, high=self.value + reach, level=LEVEL, method=method)

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a true value of 0."""
        if (found := self._error()) is None:
            return None
        error, freedom = found
        return t_p_value(self.value / error, freedom) if error else float(self.value == 0)

    def _error(self) -> tuple[float, float] | None:
        """The standard error, and its degrees of freedom by Welch and Satterthwaite."""
        if self.blocks < MIN_BLOCKS or not all(one.freedom for one in self.seed_spreads):
            return None
        of_text = float(self.resampled.var()) * self.widening
        spreads = _Spread(of_text, self.blocks - 1), *self.seed_spreads
        if not (total := sum(one.variance for one in spreads)):
            return 0.0, 1.0
        return math.sqrt(total), 1 / sum((v / total) ** 2 / freedom for v, freedom in spreads)


def _in_blocks(tops: NDArray[Any], bottoms: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Neighbouring parts are alike, so they are drawn in blocks, of about equal size."""
    wanted = max(USUAL_BLOCKS, math.isqrt(len(tops)))
    # An empty part goes with the one before it, so that no block is empty.
    starts = np.maximum.accumulate((np.cumsum(bottoms) - bottoms) * (bottoms > 0))
    _, block_of_part = np.unique(starts * wanted // bottoms.sum(), return_inverse=True)
    return np.bincount(block_of_part, tops), np.bincount(block_of_part, bottoms)


@lru_cache(8)
def _times_drawn(blocks: int) -> NDArray[np.float64]:
    chances = np.full(blocks, 1 / blocks)
    return np.random.default_rng(0).multinomial(blocks, chances, _RESAMPLES).astype(np.float64)


def _method(blocks: int) -> str:
    return f"bootstrap of {blocks} contiguous blocks"


def t_p_value(t: float, freedom: float) -> float:
    """The chance of a value further from 0 than `t`. `two_tails(4.303, 2)` is 0.05.

    With t = √freedom · tan(angle), the density is that of cos(angle) ** (freedom - 1).
    """
    end = math.pi / 2 * min(1.0, math.sqrt(_WIDE_DENSITY_DOF / freedom))

    def area_beyond(angle: float) -> float:
        half = max(0.0, end - angle) / 2
        return float(
            half * _WEIGHTS @ np.sin(math.pi / 2 - end + half * (1 + _NODES)) ** (freedom - 1)
        )

    return area_beyond(math.atan(abs(t) / math.sqrt(freedom))) / area_beyond(0)


def t_quantile(level: float, freedom: float) -> float:
    """The `t` for which `level` of the distribution lies between -t and t."""
    low, high = 0.0, 1000.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if t_p_value(middle, freedom) > 1 - level else (low, middle)
    return high
