import numpy as np
import pytest

from tokenizer_training.analysis.intervals import ratio_interval


@pytest.mark.parametrize(("parts", "correlation"), [(12, 0.0), (200, 0.5), (2000, 0.8)])
def test_coverage_is_near_the_level_when_neighbours_are_alike(parts, correlation):
    random, trials = np.random.default_rng(0), 300
    noise = random.normal(0, 0.2, (parts, trials))
    for part in range(1, parts):
        noise[part] += correlation * noise[part - 1]
    sizes = random.integers(300, 700, (parts, trials))
    intervals = map(ratio_interval, ((2 + noise) * sizes).T, sizes.T)
    assert 0.9 <= np.mean([interval.low < 2 < interval.high for interval in intervals]) <= 0.985


def test_too_few_parts_give_none():
    assert ratio_interval(np.arange(9.0), np.ones(9, int)) is None


def test_parts_with_nothing_to_count_make_no_block():
    interval = ratio_interval(np.array([0, 3, 0] * 12), np.array([0, 2, 0] * 12))
    assert (interval.low, interval.high, interval.method.split()[2]) == (1.5, 1.5, "12")
