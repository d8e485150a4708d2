"""A schedule gives each step its learning rate, and changes its length to end a run on time."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

from tokenizer_training.errors import UserError

_WARMUP_SHARE, _DECAY_SHARE = 0.02, 0.6
# The speed is checked this often in a run, and is the mean over the last few of those intervals.
_SPEED_CHECKS, _INTERVALS_AVERAGED = 40, 3
_TOLERATED_SHARE_OF_TIME = 0.02
_MIN_PAUSE_SECONDS, _MIN_PAUSE_STEPS = 3, 50


def learning_rate_factor(step: int, steps: int) -> float:
    """Return the share of the peak rate: a short warm-up, a plateau, and a linear decay to 0."""
    return min(1.0, (step + 1) / (_WARMUP_SHARE * steps), (steps - step) / (_DECAY_SHARE * steps))


def without_pause(step_seconds: float, mean_step_seconds: float) -> float:
    """Return the time that a step counts for. Ctrl-Z or a closed lid must not use up the budget."""
    is_pause = step_seconds > max(_MIN_PAUSE_SECONDS, _MIN_PAUSE_STEPS * mean_step_seconds)
    return mean_step_seconds if is_pause else step_seconds


@dataclass(frozen=True)
class Schedule:
    """How long a run was planned to be at each step. Checkpoints store it."""

    lengths: tuple[tuple[int, int], ...] = ()
    """Each pair is a step, and the total steps that were planned from it on."""

    @classmethod
    def fixed(cls, steps: int) -> Self:
        """Return the schedule of a run whose length never changes."""
        return cls(((0, steps),))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a schedule in the form that `str` gives it."""
        try:
            pairs = (pair.split(":") for pair in text.split(","))
            lengths = tuple((int(step), int(steps)) for step, steps in pairs)
        except ValueError:
            lengths = ()
        is_ordered = all(start < later < steps for (start, steps), (later, _) in pairwise(lengths))
        if not (lengths and is_ordered and lengths[0][0] == 0 and lengths[-1][0] < lengths[-1][1]):
            raise UserError(
                f"--schedule must be as in a plan.yaml, such as 0:900,400:700, not {text!r}."
            )
        return cls(lengths)

    def __str__(self) -> str:
        return ",".join(f"{step}:{steps}" for step, steps in self.lengths)

    @property
    def steps(self) -> int:
        """The total steps, as last planned."""
        return self.lengths[-1][1]

    def steps_at(self, step: int) -> int:
        """Return the total steps that were planned at `step`, which set its learning rate."""
        return next(steps for start, steps in reversed(self.lengths) if start <= step)


class Replanner:
    """The replanner changes a schedule's length when the machine's speed would miss a time."""

    def __init__(self, allowed_seconds: float, max_steps: int) -> None:
        self._allowed_seconds, self._max_steps = allowed_seconds, max_steps
        self._checks: deque[tuple[int, float]] = deque(maxlen=_INTERVALS_AVERAGED + 1)

    def update(self, schedule: Schedule, step: int, seconds: float) -> Schedule:
        """Return the schedule to follow, given that `step` steps have taken `seconds` so far."""
        interval = self._allowed_seconds / _SPEED_CHECKS
        if step == schedule.steps or (self._checks and seconds < self._checks[-1][1] + interval):
            return schedule
        self._checks.append((step, seconds))
        earlier_step, earlier_seconds = self._checks[0]
        if earlier_step == step:  # The first step is slow, so timing starts after it.
            return schedule
        seconds_per_step = (seconds - earlier_seconds) / (step - earlier_step)
        affordable = step + round((self._allowed_seconds - seconds) / seconds_per_step)
        steps = max(step + 1, min(affordable, self._max_steps))
        missed_seconds = abs(steps - schedule.steps) * seconds_per_step
        if missed_seconds <= _TOLERATED_SHARE_OF_TIME * self._allowed_seconds:
            return schedule
        return Schedule((*schedule.lengths, (step, steps)))


class TimeLimit(NamedTuple):
    """A job with a time limit takes more or fewer steps than planned, so as to end on time."""

    seconds_left: Callable[[], float]
    max_steps: int
