"""The options that say what model to train, for how long, and in how many processes."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self, get_type_hints

import msgspec

from model_configs import load_sizes
from pipelines.models.base_model import BaseModel
from pipelines.training.plan import Plan
from pipelines.training.schedule import Schedule
from tokenizer_training.errors import UserError, require_at_least, require_one_of, require_seed
from tokenizer_training.formatting import as_flag
from tokenizer_training.options import Options
from tokenizer_training.parsing import split_commas

DEFAULT_MINUTES = 1.5
SIZE_OPTIONS = "layers", "heads", "width", "untied_head"


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """The model's size and hyperparameters. The rest follow from the corpus and the budget."""

    heading = "Model"

    size: str = "auto"
    """nano, tiny, mini, midi, small, gpt2, or a YAML file with any of the options below. auto is
    the largest that the budget and corpus can train."""
    layers: int | None = None
    """The number of transformer blocks."""
    heads: int | None = None
    """The attention heads in each block. They must divide the width."""
    width: int | None = None
    """The hidden size."""
    untied_head: bool | None = None
    """Give the output layer weights of its own. Default: at widths from 64 to 128."""
    context: int | None = None
    """The tokens in a window."""
    train_stride: int | None = None
    """The tokens from one training window's start to the next. Default: the context."""
    batch_size: int | None = None
    """The windows in a step, over all processes together."""
    muon_learning_rate: float | None = None
    """The peak learning rate of the hidden linear layers."""
    adamw_learning_rate: float | None = None
    """The peak learning rate of the embeddings. Norms and biases get half of it."""
    weight_decay: float | None = None
    """The weight decay of the linear layers and embeddings."""
    dropout: float | None = None
    """The dropout after the embeddings and in each block, from 0 to 0.9."""
    input_noise: float | None = None
    """The share of input tokens that are swapped for others at random, from 0 to 0.9."""

    def validate(self) -> None:
        names, size = ["auto", *load_sizes()], os.fspath(self.size)
        path = Path(size).expanduser()
        if size not in names and (path.is_file() or path.suffix.lower() in (".yaml", ".yml")):
            # Nothing that is stored may name a path, so only the file's values are kept.
            for name, value in (_read_size_file(path) | self.overrides | {"size": "auto"}).items():
                object.__setattr__(self, name, value)
        require_one_of("--size", self.size, names)
        for name in ("layers", "heads", "width", "train_stride", "batch_size"):
            require_at_least(as_flag(name), getattr(self, name), 1)
        require_at_least("--context", self.context, 2)
        for name in ("muon_learning_rate", "adamw_learning_rate"):
            _require_positive(name, getattr(self, name))
        for name, limit in (("weight_decay", 10), ("dropout", 0.9), ("input_noise", 0.9)):
            if not 0 <= (getattr(self, name) or 0) <= limit:
                raise UserError(
                    f"{as_flag(name)} must be from 0 to {limit}, not {getattr(self, name)}."
                )

    @property
    def settings(self) -> dict[str, Any]:
        """The options as provenance stores them. `untied_head` is among them only if given."""
        return {n: v for n, v in vars(self).items() if v is not None or n != "untied_head"}

    @property
    def overrides(self) -> dict[str, Any]:
        """The options that were given, which take the place of the size's own."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and name != "size"
        }


@dataclass(frozen=True, kw_only=True)
class ContinueOptions(Options):
    """How a model that is already trained goes on learning."""

    heading = "Continuing a trained model"

    weights: str = "auto"
    """Which weights to train: all, lora, or new-tokens for the new embeddings alone. auto is
    new-tokens if a chat model is extended with plain text. Otherwise it is all if the budget is
    large for the model, and else lora."""
    lora_learning_rate: float | None = None
    """The peak learning rate of the LoRA matrices."""
    kl_weight: float | None = None
    """How strongly the model is held to its base's predictions, on text that the base writes. 0
    lets it forget. Default: 2, or 0 if the base was trained on this corpus."""

    def validate(self) -> None:
        require_one_of("--weights", self.weights, ("auto", "all", "lora", "new-tokens"))
        _require_positive("lora_learning_rate", self.lora_learning_rate)
        if not 0 <= (self.kl_weight or 0) <= 100:
            raise UserError(f"--kl-weight must be from 0 to 100, not {self.kl_weight}.")
        if self.kl_weight and self.weights == "new-tokens":
            raise UserError("--weights new-tokens changes no old weight, so leave out --kl-weight.")


@dataclass(frozen=True, kw_only=True)
class Budget(Options):
    """How long to train. Give minutes, steps or epochs."""

    heading = "Budget"

    minutes: float | None = None
    """The time to train on this machine. In run, the search may take 40% of it. Default: 1.5."""
    steps: int | None = None
    """A number of steps, in place of --minutes."""
    epochs: float | None = None
    """A number of epochs, in place of --minutes."""
    schedule: str | None = None
    """How a run in minutes changed its length, as its plan.yaml records. It is ignored if
    another budget than its final length is given."""

    def with_changes(self, **changes: Any) -> Self:
        """Return another budget, since its fields exclude one another."""
        return type(self)(**changes)

    def validate(self) -> None:
        require_at_least("--steps", self.steps, 1)
        budgets = [n for n in ("minutes", "steps", "epochs") if getattr(self, n) is not None]
        if self.schedule is not None:
            final_steps = Schedule.parse(self.schedule).steps
            if not budgets:
                object.__setattr__(self, "steps", final_steps)
                return
            if final_steps != self.steps:
                object.__setattr__(self, "schedule", None)
        if len(budgets) > 1:
            flags = " and ".join(map(as_flag, budgets))
            raise UserError(f"{flags} each set the budget. Give one of them.")
        for name in budgets:
            _require_positive(name, getattr(self, name))
        if not budgets:
            object.__setattr__(self, "minutes", DEFAULT_MINUTES)


@dataclass(frozen=True, kw_only=True)
class LaunchOptions(Options):
    """How training is run. These may change when a run is resumed."""

    heading = "Processes and tracking"

    processes: int = 1
    """Train in this many processes: one for each GPU, or sharing the CPU's cores."""
    report_to: Sequence[str] = ()
    """Trackers to log to, such as tensorboard, wandb or mlflow."""
    checkpoint_steps: int | None = None
    """Steps between checkpoints. Default: every 5 seconds, or less often if saving is slow."""

    def validate(self) -> None:
        require_at_least("--processes", self.processes, 1)
        require_at_least("--checkpoint-steps", self.checkpoint_steps, 1)
        trackers = [name.lower() for name in split_commas(self.report_to)]
        object.__setattr__(self, "report_to", tuple(name for name in trackers if name != "none"))


def _read_size_file(path: Path) -> dict[str, Any]:
    try:
        config = msgspec.yaml.decode(path.read_bytes(), type=dict[str, Any])
    except OSError as error:
        raise UserError(f"--size {path} cannot be read: {error.strerror}.") from None
    except msgspec.DecodeError:
        raise UserError(f"--size {path} is not YAML with lines such as `layers: 4`.") from None
    names = [field.name for field in fields(ModelOptions) if field.name != "size"]
    types, values = get_type_hints(ModelOptions), {}
    for key, value in config.items():
        name = key.replace("-", "_")
        if name == "fewest_steps":  # A copy of a shipped size has this, which only auto uses.
            continue
        require_one_of(f"A key in {path}", name, names)
        try:
            # Not strict, since YAML takes 3e-4 for text.
            values[name] = msgspec.convert(value, types[name], strict=False)
        except msgspec.ValidationError:
            kinds = {int | None: "a whole number", bool | None: "true or false"}
            expected = kinds.get(types[name], "a number")
            raise UserError(f"{key} in {path} must be {expected}, not {value!r}.") from None
    return values


def _require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < 1e12:
        raise UserError(f"{as_flag(name)} must be a number above 0 and below 1e12, not {value}.")


def launched_processes() -> int:
    """Return how many processes `accelerate launch` or `torchrun` has started, or else 1."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def is_main_process() -> bool:
    """Return whether this is the only process, or the first that a launcher has started."""
    return launched_processes() == 1 or os.environ["RANK"] == "0"


def refuse_launcher(feature: str, remedy: str) -> None:
    """Raise an error if a launcher has started several processes, which `feature` cannot use."""
    if launched_processes() > 1:
        raise UserError(f"{feature} does not go with accelerate launch. {remedy}")


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """All the settings of one call of `train`."""

    model: ModelOptions
    budget: Budget
    launch: LaunchOptions = field(default_factory=LaunchOptions)
    seed: int = 0
    base: BaseModel | None = None
    """The trained model to start from. Without one, a new GPT-2 is trained."""
    continuing: ContinueOptions = field(default_factory=ContinueOptions)
    started: float | None = None
    """The `time.perf_counter()` at which a budget in minutes began. None means now."""
    trial_plan: Plan | None = None
    """The plan of one model of a ranking, which trains on all the text that it is given. It keeps
    its last weights, since the best ones would have been picked on the text that scores them."""

    @classmethod
    def of(
        cls,
        model: ModelOptions | None,
        budget: Budget | None,
        launch: LaunchOptions | None,
        seed: int = 0,
        continuing: ContinueOptions | None = None,
    ) -> Self:
        """Gather the arguments of a public function, of which any may be left out."""
        require_seed(seed)
        return cls(
            model=model or ModelOptions(),
            budget=budget or Budget(),
            launch=launch or LaunchOptions(),
            seed=seed,
            continuing=continuing or ContinueOptions(),
        )

    @property
    def settings(self) -> dict[str, object]:
        """The settings that affect the weights. A schedule is among them only if it is given."""
        settings = {**self.model.settings, **asdict(self.budget), "seed": self.seed}
        if self.budget.schedule is None:
            del settings["schedule"]
        if self.base is None:
            return settings
        return {"from": self.base.fingerprint, **settings, **asdict(self.continuing)}


def refuse_new_shape(model: ModelOptions) -> None:
    """Raise if the options give a size, which a trained model has already."""
    given = [name for name in SIZE_OPTIONS if name in model.overrides]
    if names := given + (["size"] if model.size != "auto" else []):
        raise UserError(f"A trained model keeps its size, so leave out {as_flag(names[0])}.")
