"""This module gathers the settings of one pretraining run, which `run` also passes on."""

from dataclasses import asdict, dataclass

from pipelines.gpt.training.options import Budget, LaunchOptions, ModelOptions


@dataclass(frozen=True)
class PretrainRequest:
    """This holds all the settings of a pretraining run, with their defaults filled in."""

    model: ModelOptions
    budget: Budget
    launch: LaunchOptions
    seed: int
    started: float | None = None
    """The `time.perf_counter()` at which a budget in minutes began. None means now."""

    @property
    def settings(self) -> dict[str, object]:
        """The settings that affect the weights."""
        return {**asdict(self.model), **asdict(self.budget), "seed": self.seed}
