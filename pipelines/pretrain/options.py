"""What `pretrain` is asked for."""

from dataclasses import asdict, dataclass

from pipelines.gpt.training.options import Budget, LaunchOptions, ModelOptions


@dataclass(frozen=True)
class PretrainRequest:
    model: ModelOptions
    budget: Budget
    launch: LaunchOptions
    seed: int
    started: float | None = None
    """When a time budget began to run, if that was before pretraining."""

    @property
    def settings(self) -> dict[str, object]:
        """Those that change the weights."""
        return {**asdict(self.model), **asdict(self.budget), "seed": self.seed}
