"""Simulated rankings, with about the spreads that real ones have."""

import numpy as np
import pytest

from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.standings import group_by_size, holm, standings, standings_by_size

TRIALS, PARTS = 300, 200


def correlated(random, deviation, *shape):
    """Along the last axis, each passage keeps 0.6 of the one before it."""
    noise = random.normal(0, deviation, (*shape, PARTS))
    for part in range(1, PARTS):
        noise[..., part] += 0.6 * noise[..., part - 1]
    return noise


def simulated(random, truths, seed_deviation, seeds=3):
    """Bits for each tokenizer, seed and passage, and the passages' bytes."""
    sizes = random.integers(300, 700, PARTS)
    rates = (
        np.array(truths)[:, None, None]
        + correlated(random, 0.2)  # A hard passage is hard for all.
        + correlated(random, 0.02, len(truths), 1)
        + random.normal(0, seed_deviation, (len(truths), seeds, 1))
        + random.normal(0, 0.02, (len(truths), seeds, PARTS))
    )
    return rates * sizes, sizes


def ranked(truths, seed_deviation):
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        bits, sizes = simulated(random, truths, seed_deviation)
        estimates = {n: Estimate.over_seeds(seed_bits, sizes) for n, seed_bits in enumerate(bits)}
        yield estimates, standings(estimates)


def has_winner(ranking):
    return [standing.place for standing in ranking.values()][:2] == [1, 2]


@pytest.mark.parametrize("seed_deviation", [0.001, 0.008, 0.05])
def test_equals_are_covered_and_seldom_have_a_winner(seed_deviation):
    trials = list(ranked([2, 2, 2], seed_deviation))
    intervals = [estimates[0].interval for estimates, _ in trials]
    gaps = [(estimates[0] - estimates[1]).interval for estimates, _ in trials]
    assert 0.925 <= np.mean([interval.low < 2 < interval.high for interval in intervals]) <= 0.985
    assert 0.925 <= np.mean([gap.low < 0 < gap.high for gap in gaps]) <= 0.985
    assert np.mean([has_winner(ranking) for _, ranking in trials]) <= 0.05
    assert np.mean([any(s.place > 1 for s in ranking.values()) for _, ranking in trials]) <= 0.1


def test_a_planted_gap_is_found():
    trials = [ranking for _, ranking in ranked([2.04, 2, 2.04], 0.008)]
    assert np.mean([has_winner(ranking) and ranking[1].place == 1 for ranking in trials]) >= 0.85


def test_passages_alone_would_call_two_seeds_different():
    random = np.random.default_rng(0)
    trials = [simulated(random, [2, 2], 0.008, seeds=1) for _ in range(100)]
    gaps = [Estimate.of(a[0], sizes) - Estimate.of(b[0], sizes) for (a, b), sizes in trials]
    assert np.mean([gap.p_value < 0.05 for gap in gaps]) > 0.2


def test_places_are_shared_and_then_skipped():
    bits, sizes = simulated(np.random.default_rng(1), [3, 2, 2, 2.5, 2.5], 0.02)
    ranking = standings(
        {n: Estimate.over_seeds(seed_bits, sizes) for n, seed_bits in enumerate(bits)}
    )
    assert [ranking[n].place for n in range(5)] == [5, 1, 1, 3, 3]
    assert ranking[0].gap_interval.low < 1 < ranking[0].gap_interval.high


def test_one_seed_distinguishes_nothing():
    bits, sizes = simulated(np.random.default_rng(0), [2, 3], 0.005, seeds=1)
    estimates = {n: Estimate.over_seeds(seed_bits, sizes) for n, seed_bits in enumerate(bits)}
    assert estimates[0].interval is None
    assert [(s.place, s.p_value) for s in standings(estimates).values()] == [(1, None)] * 2


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.9])


def test_sizes_within_a_tenth_are_one():
    assert group_by_size({"c": 4096, "a": 2000, "b": 2048}) == [["a", "b"], ["c"]]


def test_a_size_has_the_leaders_that_it_has_among_all_sizes():
    random = np.random.default_rng(0)
    for _ in range(30):
        bits, sizes = simulated(random, [2, 2.03, 2.5, 2.6], 0.008)
        estimates = {n: Estimate.over_seeds(seed_bits, sizes) for n, seed_bits in enumerate(bits)}
        groups, _ = standings_by_size(estimates, {0: 100, 1: 100, 2: 200, 3: 200}, jointly=True)
        assert groups[0].leaders == [n for n, s in standings(estimates).items() if s.place == 1]


def test_a_group_gives_the_range_of_its_sizes():
    sizes = {"small": 512, "smollm": 49_152, "gpt2": 50_257}
    estimates = {name: Estimate.of(np.ones(30), np.ones(30)) for name in sizes}
    groups, _ = standings_by_size(estimates, sizes)
    assert [group.format_sizes() for group in groups] == ["512", "49,152 to 50,257"]
