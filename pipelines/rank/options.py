"""What to pretrain, for how long, and where."""

from dataclasses import asdict, dataclass
from typing import Literal

from pipelines.gpt.training.options import Budget, ModelOptions
from tokenizer_training.errors import require_at_least, require_one_of

_RANK_MINUTES, _USUAL_MODELS = 3.5, 9


@dataclass(frozen=True, kw_only=True)
class RankOptions:
    """How much each tokenizer is given, and how often."""

    minutes: float | None = None
    """The time for all the models together, on this machine. Default: 3.5 for up to nine models,
    and in proportion for more."""
    steps: int | None = None
    """In place of --minutes: the steps of a model with the largest vocabulary."""
    seeds: int = 3
    """The models for each tokenizer. With one, nothing can be distinguished."""
    budget: Literal["flops", "bytes"] = "flops"
    """What is equal for all: the arithmetic, output layer included (the default), or the text."""
    processes: int | None = None
    """The models that train at once. Default: one for each GPU, or for each core."""

    def __post_init__(self) -> None:
        Budget(minutes=self.minutes, steps=self.steps)
        require_at_least("--seeds", self.seeds, 1)
        require_one_of("--budget", self.budget, ("flops", "bytes"))
        require_at_least("--processes", self.processes, 1)

    def budget_for(self, tokenizers: int) -> Budget:
        usual = _RANK_MINUTES * max(1, tokenizers * self.seeds / _USUAL_MODELS)
        return Budget(steps=self.steps) if self.steps else Budget(minutes=self.minutes or usual)


@dataclass(frozen=True)
class RankRequest:
    options: RankOptions
    model: ModelOptions
    split: str
    seed: int
    started: float
    """When a time budget began to run."""
    given: Budget | None = None
    """The budget of the whole `run`, if this ranking is part of one."""

    @property
    def settings(self) -> dict[str, object]:
        """Those that change the figures."""
        options = {k: v for k, v in asdict(self.options).items() if k != "processes"}
        return {**options, **asdict(self.model), "split": self.split, "seed": self.seed}
