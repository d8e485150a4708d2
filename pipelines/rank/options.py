"""The options of `rank`."""

from dataclasses import dataclass
from typing import Literal

from pipelines.training.options import Budget, ModelOptions
from tokenizer_training.errors import require_at_least, require_one_of
from tokenizer_training.options import Options

_DEFAULT_MINUTES, _DEFAULT_MODELS = 3.5, 9


@dataclass(frozen=True, kw_only=True)
class RankOptions(Options):
    """The budget of a ranking, and how many models each tokenizer gets."""

    heading = "Budget"

    minutes: float | None = None
    """The time for all the models together, on this machine. Default: 3.5 for up to nine models,
    and in proportion for more."""
    steps: int | None = None
    """In place of --minutes, the steps of a model with the largest vocabulary."""
    seeds: int = 3
    """The number of models for each tokenizer. With one, there are no confidence intervals."""
    budget: Literal["flops", "bytes"] = "flops"
    """What every model gets the same amount of: FLOPs, including the output layer (the default),
    or bytes of text."""
    processes: int | None = None
    """The number of models that train at once. Default: one for each GPU, or for each core."""

    def validate(self) -> None:
        Budget(minutes=self.minutes, steps=self.steps)  # This checks the two.
        require_at_least("--seeds", self.seeds, 1)
        require_one_of("--budget", self.budget, ("flops", "bytes"))
        require_at_least("--processes", self.processes, 1)

    def budget_for(self, tokenizers: int) -> Budget:
        """Return the budget for ranking that many tokenizers."""
        default = _DEFAULT_MINUTES * max(1, tokenizers * self.seeds / _DEFAULT_MODELS)
        return Budget(steps=self.steps) if self.steps else Budget(minutes=self.minutes or default)


@dataclass(frozen=True)
class RankRequest:
    """All the settings of one ranking, with their defaults filled in."""

    options: RankOptions
    model: ModelOptions
    split: str
    seed: int
    started: float
    """The `time.perf_counter()` at which a budget in minutes began."""
    run_budget: Budget | None = None
    """The budget of the whole `run`, if this ranking is part of one."""

    @property
    def settings(self) -> dict[str, object]:
        """The settings that affect the scores."""
        options = {name: value for name, value in vars(self.options).items() if name != "processes"}
        return {**options, **self.model.settings, "split": self.split, "seed": self.seed}
