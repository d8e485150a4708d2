import numpy as np
import pytest

from tokenizer_training.analysis.intervals import ratio_interval, t_quantile


def test_t_quantiles_are_the_tables():
    assert [t_quantile(n) for n in (9, 29, 120)] == pytest.approx([2.262, 2.045, 1.980], abs=0.002)


@pytest.mark.parametrize(("parts", "likeness"), [(12, 0.0), (200, 0.5), (2000, 0.8)])
def test_coverage_is_near_the_level_when_neighbours_are_alike(parts, likeness):
    random, trials = np.random.default_rng(0), 300
    noise = random.normal(0, 0.2, (parts, trials))
    for part in range(1, parts):
        noise[part] += likeness * noise[part - 1]
    sizes = random.integers(300, 700, (parts, trials))
    found = map(ratio_interval, ((2 + noise) * sizes).T, sizes.T)
    assert 0.9 <= np.mean([interval.low < 2 < interval.high for interval in found]) <= 0.985


def test_too_few_parts_give_none():
    assert ratio_interval(np.arange(9.0), np.ones(9, int)) is None
