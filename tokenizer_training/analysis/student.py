"""Student's t distribution. With SciPy installed, `transformers` would load it at every start."""

import math

import numpy as np

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)
# By here the distribution is the normal one to three digits.
_MOST_FREEDOM = 1000


def two_tails(t: float, freedom: float) -> float:
    """The chance of a value further from 0 than `t`. `two_tails(4.303, 2)` is 0.05.

    With t = √freedom · tan(angle), the density is that of cos(angle) ** (freedom - 1).
    """
    freedom = min(freedom, _MOST_FREEDOM)

    def area_beyond(angle: float) -> float:
        half = (math.pi / 2 - angle) / 2
        return float(half * _WEIGHTS @ np.sin(half * (1 + _NODES)) ** (freedom - 1))

    return area_beyond(math.atan(abs(t) / math.sqrt(freedom))) / area_beyond(0)


def t_quantile(level: float, freedom: float) -> float:
    """The `t` for which `level` of the distribution lies between -t and t."""
    low, high = 0.0, 1000.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if two_tails(middle, freedom) > 1 - level else (low, middle)
    return high
