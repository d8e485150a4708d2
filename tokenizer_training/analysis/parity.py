"""How unequal the cost of one text is across its translations."""

from collections.abc import Sequence

import numpy as np


def gini(costs: Sequence[float]) -> float:
    """0 where all are equal. `gini([1, 3])` is 0.25."""
    values = np.array(costs, np.float64)
    return float(np.abs(values[:, None] - values).mean() / (2 * values.mean()))
