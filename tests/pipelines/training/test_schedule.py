"""A budget in minutes is checked against a clock that the tests control."""

from types import SimpleNamespace

import pytest

from pipelines.training import monitor, throughput
from pipelines.training.schedule import Replanner, Schedule, learning_rate_factor
from subwordlab import Budget, UserError


def simulate(seconds_per_step, max_steps=4000):
    """Run 1,000 planned steps in 100 allowed seconds, and return the time and the schedule."""
    replanner, schedule, step, seconds = Replanner(100, max_steps), Schedule.fixed(1000), 0, 0.0
    while step < schedule.steps:
        step, seconds = step + 1, seconds + seconds_per_step(seconds)
        schedule = replanner.update(schedule, step, seconds)
    return seconds, schedule


@pytest.mark.parametrize("change_at", [0, 20, 50, 85])
@pytest.mark.parametrize("slowdown", [0.5, 1.3, 2, 8])
def test_a_run_ends_on_time_with_its_rate_near_zero(change_at, slowdown):
    seconds, schedule = simulate(lambda now: 0.1 * (slowdown if now >= change_at else 1))
    assert seconds == pytest.approx(100, abs=3)
    last = schedule.steps - 1
    assert 0 < learning_rate_factor(last, schedule.steps_at(last)) < 0.02
    assert Schedule.parse(str(schedule)) == schedule


def test_a_steady_machine_keeps_its_plan_and_a_quick_one_stops_at_the_limit():
    assert simulate(lambda now: 0.1 if now else 1.5)[1] == Schedule.fixed(1000)
    assert simulate(lambda now: 0.01, max_steps=1500)[1].steps == 1500


def test_a_schedule_is_ignored_for_other_steps_than_its_own():
    assert Budget(steps=700, schedule="0:900,400:700").schedule == "0:900,400:700"
    assert Budget(steps=2000, schedule="0:900,400:700") == Budget(steps=2000)
    assert Budget(schedule="0:900,400:700") == Budget(steps=700, schedule="0:900,400:700")


@pytest.mark.parametrize("text", ["", "700", "5:700", "0:300,400:700", "0:900,800:700", "0:a"])
def test_a_schedule_that_no_run_could_have_is_refused(text):
    with pytest.raises(UserError, match="`schedule` must be as in a plan"):
        Budget(steps=700, schedule=text)


@pytest.mark.slow
def test_a_replanned_run_resumes_on_time_and_its_plan_repeats_it(cli, rows, tmp_path, monkeypatch):
    clock, check = SimpleNamespace(now=0.0, interrupt_at=45), monitor.Monitor._check_loss

    def take_time(self, loss):
        clock.now += 100 if self.record.step <= 30 else 200
        if self.record.step == 10:
            clock.now += 50_000  # This pause is longer than the budget, and must not count.
        if self.record.step == clock.interrupt_at:
            self.interrupted.set()
        check(self, loss)

    monkeypatch.setattr(throughput, "seconds_per_step", lambda *_: 100)
    monkeypatch.setattr(monitor, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(monitor.Monitor, "_check_loss", take_time)
    common, model = ("pretrain", rows, "-t", "bytes"), tmp_path / "model"
    command = *common, "--out", model, "--minutes", 150, "--size", "nano", "--json"
    interrupted = cli(*command)
    assert interrupted.status == 130 and "about 90 steps" in interrupted.err
    resumed = cli(*command)
    assert "Resuming from step 45 of 6" in resumed.err
    assert resumed.json["seconds"] == pytest.approx(9000, rel=0.025)
    assert resumed.json["plan"]["steps"] == resumed.json["curve"][-1]["step"] < 62

    clock.interrupt_at, weights = None, (model / "model.safetensors").read_bytes()
    again = cli(*common, "--out", tmp_path / "again", "--config", model / "plan.yaml", "--json")
    assert again.json["curve"] == resumed.json["curve"]
    assert (tmp_path / "again/model.safetensors").read_bytes() == weights
    (model / "model.safetensors").unlink()
    cli(*command)
    assert (model / "model.safetensors").read_bytes() == weights
