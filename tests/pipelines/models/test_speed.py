"""A drifting load, on a clock that only the models' steps advance, cannot fake a speed."""

from types import SimpleNamespace

import numpy as np
import pytest

from pipelines.models import speed
from pipelines.models.arguments import load_for_generation
from tests.support.models import always_predicting
from tokenizer_training.progress import silent

STEPS = np.arange(40)
LOADS = {
    "rising": 1.05**STEPS,
    "a job ends halfway": np.where(STEPS < 20, 3.0, 1.0),
    "every second step": np.where(STEPS % 2, 2.0, 1.0),
    "bursts": np.random.default_rng(0).choice([1.0, 1.0, 1.0, 9.0], 40),
}
SAME = np.full(8, 4.0)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = always_predicting({"a": 0.01, "<|endoftext|>": 0.99}, tmp_path_factory.mktemp("model"))
    return [load_for_generation(folder, silent) for _ in range(2)]


@pytest.mark.parametrize("load", LOADS)
@pytest.mark.parametrize("cost", [1, 0.4])
def test_the_interval_holds_the_true_change_under_any_load(models, monkeypatch, load, cost):
    loads, spent = iter(LOADS[load]), []
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))
    with (
        models[0].model.register_forward_hook(lambda *_: spent.append(next(loads))),
        models[1].model.register_forward_hook(lambda *_: spent.append(cost * next(loads))),
    ):
        interval = speed.compare_speeds(SAME, SAME, speed.time_steps(*models)).interval
    assert interval.low - 1e-9 <= 1 / cost - 1 <= interval.high + 1e-9
    if load != "bursts":  # Those may hide a real gain.
        assert (interval.low > 1e-9) == (cost < 1)


def test_the_interval_also_covers_the_luck_of_the_samples():
    random, misses = np.random.default_rng(0), 0
    for _ in range(200):
        seconds = random.lognormal(0, 0.1, (20, 2))
        speeds = speed.compare_speeds(random.normal(2, 0.4, 8), random.normal(4, 0.8, 8), seconds)
        misses += not 0 < speeds.interval.low < 1 < speeds.interval.high
    assert misses <= 15


def test_a_speed_is_the_text_of_a_batch_over_the_time_of_a_step(models):
    sizes = speed.sampled_bytes_per_token(models[0], ["A prompt"] * 8)
    assert sizes.tolist() == [1] * 8  # EOS is no text, so it is never sampled.
    seconds = np.tile([0.5, 1.0], (20, 1))
    assert speed.compare_speeds(sizes, 3 * sizes, seconds)[:2] == pytest.approx((16, 24))
    assert speed.compare_speeds(sizes, 0 * sizes, seconds) is None
