import math

import pytest

from tokenizer_training.analysis.intervals import t_p_value, t_quantile


def test_quantiles_are_the_tables():
    quantiles = [t_quantile(0.95, dof) for dof in (1, 2, 4, 9, 29, 120, 10**6)]
    assert quantiles == pytest.approx([12.706, 4.303, 2.776, 2.262, 2.045, 1.980, 1.960], abs=0.001)


@pytest.mark.parametrize(
    ("dof", "expected"), [(1000, 1.962339), (10**4, 1.960201), (10**6, 1.959966), (10**9, 1.959964)]
)
def test_quantiles_approach_the_normal_distribution(dof, expected):
    assert t_quantile(0.95, dof) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("t", [0, -0.5, 3, 400])
def test_tails_agree_with_the_closed_forms(t):
    assert t_p_value(t, 1) == pytest.approx(1 - 2 * math.atan(abs(t)) / math.pi)
    assert t_p_value(t, 2) == pytest.approx(1 - abs(t) / math.sqrt(2 + t * t))
