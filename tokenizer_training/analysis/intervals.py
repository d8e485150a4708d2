"""Estimate confidence intervals for ratios, such as bits per byte, by bootstrap.

An interval says how far a value would move on other text of the same type, and with other seeds.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CONFIDENCE_LEVEL = 0.95
MIN_BLOCKS, DEFAULT_BLOCKS = 10, 30
_RESAMPLES = 4000
_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(96)
# Above this many degrees of freedom, the density is too narrow for nodes over its whole range.
_MAX_WIDE_DENSITY_DOF = 1000


@dataclass(frozen=True, kw_only=True)
class Interval:
    """A confidence interval, with its level and the method that gave it."""

    low: float
    high: float
    level: float
    method: str


class _Variance(NamedTuple):
    value: float
    dof: int


@dataclass(frozen=True, eq=False)
class Estimate:
    """A bootstrapped ratio of sums. Subtracting two gives a paired difference."""

    value: float
    resampled: NDArray[np.float64]
    residuals: NDArray[np.float64]
    """How far each block of text pulls the value."""
    seed_variances: tuple[_Variance, ...] = ()

    @classmethod
    def of(cls, numerators: NDArray[Any], denominators: NDArray[Any]) -> "Estimate":
        """Estimate a ratio from consecutive parts of a text. Equal denominators resample alike."""
        # Neighbouring parts are correlated, so they are resampled in blocks of about equal size.
        max_blocks = max(DEFAULT_BLOCKS, math.isqrt(len(numerators)))
        # An empty part joins the one before it, so that no block is empty.
        starts = np.where(denominators > 0, np.cumsum(denominators) - denominators, 0)
        slots = np.maximum.accumulate(starts) * max_blocks // denominators.sum()
        _, blocks = np.unique(slots, return_inverse=True)
        sums, sizes = np.bincount(blocks, numerators), np.bincount(blocks, denominators)
        value, draws = float(sums.sum() / sizes.sum()), _draw_counts(len(sums))
        return cls(value, draws @ sums / (draws @ sizes), (sums - value * sizes) / sizes.sum())

    @classmethod
    def over_seeds(cls, numerators: NDArray[Any], denominators: NDArray[Any]) -> "Estimate":
        """Estimate a ratio that also varies by seed. `numerators` has a row for each seed."""
        ratios, seeds = numerators.sum(1) / denominators.sum(), len(numerators)
        variance = float(ratios.var(ddof=1)) / seeds if seeds > 1 else math.inf
        estimate = cls.of(numerators.mean(0), denominators)
        return replace(estimate, seed_variances=(_Variance(variance, seeds - 1),))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value,
            self.resampled - other.resampled,
            self.residuals - other.residuals,
            self.seed_variances + other.seed_variances,
        )

    @property
    def blocks(self) -> int:
        return len(self.residuals)

    @property
    def variance_inflation(self) -> float:
        """Return the factor that corrects the bootstrap's variance for few or correlated blocks."""
        squares, lagged = self.residuals @ self.residuals, self.residuals[1:] @ self.residuals[:-1]
        autocorrelation = max(0.0, float(lagged / squares)) if squares else 0.0
        return (1 + 2 * autocorrelation) * self.blocks / (self.blocks - 1)

    @property
    def interval(self) -> Interval | None:
        """Return the confidence interval, or None with too little text or a single seed."""
        if (error_and_dof := self._standard_error()) is None:
            return None
        margin = error_and_dof[0] * t_quantile(CONFIDENCE_LEVEL, error_and_dof[1])
        method = _describe_method(self.blocks)
        if self.seed_variances:
            method = f"t over {self.seed_variances[0].dof + 1} seeds, joined with a {method}"
        low, high = self.value - margin, self.value + margin
        return Interval(low=low, high=high, level=CONFIDENCE_LEVEL, method=method)

    @property
    def p_value(self) -> float | None:
        """Return the two-sided p-value against a true value of 0, if there is an interval."""
        if (error_and_dof := self._standard_error()) is None:
            return None
        error, dof = error_and_dof
        return t_p_value(self.value / error, dof) if error else float(self.value == 0)

    def _standard_error(self) -> tuple[float, float] | None:
        """Return the standard error, and its Welch-Satterthwaite degrees of freedom."""
        if self.blocks < MIN_BLOCKS or not all(dof for _, dof in self.seed_variances):
            return None
        text_variance = float(self.resampled.var()) * self.variance_inflation
        variances = _Variance(text_variance, self.blocks - 1), *self.seed_variances
        if not (total := sum(value for value, _ in variances)):
            return 0.0, 1.0
        return math.sqrt(total), 1 / sum((value / total) ** 2 / dof for value, dof in variances)


def ratio_interval(numerators: NDArray[Any], denominators: NDArray[Any]) -> Interval | None:
    """Return a percentile interval for a ratio of sums. For a share, it never goes below 0."""
    estimate = Estimate.of(numerators, denominators)
    if (blocks := estimate.blocks) < MIN_BLOCKS:
        return None
    # Plain percentiles are too narrow for few blocks. These are Hesterberg's expanded ones.
    z_score = math.sqrt(estimate.variance_inflation) * t_quantile(CONFIDENCE_LEVEL, blocks - 1)
    tail = NormalDist().cdf(-z_score)
    low, high = np.quantile(estimate.resampled, [tail, 1 - tail]).tolist()
    return Interval(low=low, high=high, level=CONFIDENCE_LEVEL, method=_describe_method(blocks))


def t_p_value(t: float, dof: float) -> float:
    """Return the two-sided p-value of Student's t: `t_p_value(4.303, 2)` is 0.05."""
    # With t = √dof · tan(angle), the density is proportional to cos(angle) ** (dof - 1).
    max_angle = math.pi / 2 * min(1.0, math.sqrt(_MAX_WIDE_DENSITY_DOF / dof))

    def area_beyond(angle: float) -> float:
        half_width = max(0.0, max_angle - angle) / 2
        cosines = np.sin(math.pi / 2 - max_angle + half_width * (1 + _QUADRATURE_NODES))
        return float(half_width * _QUADRATURE_WEIGHTS @ cosines ** (dof - 1))

    return area_beyond(math.atan(abs(t) / math.sqrt(dof))) / area_beyond(0)


def t_quantile(level: float, dof: float) -> float:
    """Return the t for which the share `level` of Student's distribution lies between -t and t."""
    low, high = 0.0, 1000.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if t_p_value(middle, dof) > 1 - level else (low, middle)
    return high


@lru_cache(8)
def _draw_counts(blocks: int) -> NDArray[np.float64]:
    """Return how often each block is drawn in each resample."""
    probabilities = np.full(blocks, 1 / blocks)
    return np.random.default_rng(0).multinomial(blocks, probabilities, _RESAMPLES).astype(float)


def _describe_method(blocks: int) -> str:
    return f"bootstrap of {blocks} contiguous blocks"
