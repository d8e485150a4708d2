"""A training job describes a run without importing torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipelines.gpt.training.mixing import MixedWindows
from pipelines.gpt.training.plan import Machine, Plan
from pipelines.gpt.training.schedule import Schedule
from pipelines.gpt.training.windows import Windows
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer


class TimeLimit(NamedTuple):
    """A job with a time limit takes more or fewer steps than planned, so as to end on time."""

    seconds_left: Callable[[], float]
    max_steps: int


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """A job is everything that `train_model` needs besides the model."""

    key: str
    """A fingerprint of everything that affects the weights. A checkpoint must match it."""
    plan: Plan
    """The plan as training begins. Its schedule may end after another number of steps."""
    tokenizer: HFTokenizer
    windows: Windows | MixedWindows
    validation: Corpus
    seed: int
    machine: Machine
    checkpoint_path: Path
    keeps_best_weights: bool = True
    """Whether to keep the weights with the lowest validation loss, or else the last ones."""
    schedule: Schedule | None = None
    """The schedule of an earlier run, to follow exactly."""
    time_limit: TimeLimit | None = None
