"""This module gathers the settings of one pretraining run, which `run` also passes on."""

from dataclasses import asdict, dataclass, field

from pipelines.gpt.base_model import Base
from pipelines.gpt.training.options import Budget, ContinueOptions, LaunchOptions, ModelOptions
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import as_flag


@dataclass(frozen=True)
class PretrainRequest:
    """This holds all the settings of a pretraining run, with their defaults filled in."""

    model: ModelOptions
    budget: Budget
    launch: LaunchOptions
    seed: int
    started: float | None = None
    """The `time.perf_counter()` at which a budget in minutes began. None means now."""
    base: Base | None = None
    """The trained model to start from. Without one, a new GPT-2 is trained."""
    continuing: ContinueOptions = field(default_factory=ContinueOptions)

    @property
    def settings(self) -> dict[str, object]:
        """The settings that affect the weights."""
        settings = {**asdict(self.model), **asdict(self.budget), "seed": self.seed}
        if self.budget.schedule is None:  # Release 1's folders have no such setting.
            del settings["schedule"]
        if self.base is None:
            return settings
        return {"from": self.base.fingerprint, **settings, **asdict(self.continuing)}


def refuse_new_shape(model: ModelOptions) -> None:
    """Raise if the options give a size, which a trained model has already."""
    given = [name for name in ("layers", "heads", "width") if getattr(model, name)]
    if names := given + (["size"] if model.size != "auto" else []):
        raise UserError(f"A trained model keeps its size, so leave out {as_flag(names[0])}.")
