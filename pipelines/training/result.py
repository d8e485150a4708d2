"""What training and its dry run return. The fields are the JSON keys."""

from dataclasses import dataclass

from pipelines.models.base_model import ModelSummary
from pipelines.reporting.results import Result, SavedResult
from pipelines.training.plan import CurvePoint, Plan
from tokenizer_training.analysis.compressors import Compressed
from tokenizer_training.held_out.mix import MixedCorpus
from tokenizer_training.held_out.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class Continuation:
    """Which trained model was the start, and how it went on learning."""

    base: ModelSummary
    license: dict[str, str]
    """The licence fields of the base's card."""
    new_tokens: int
    weights: str
    """Which weights were trained: `all`, `lora` or `new-tokens`."""
    lora_learning_rate: float
    kl_weight: float
    validation_bits_per_byte_before: float | None = None


@dataclass(frozen=True, kw_only=True)
class Distillation:
    """How a model with a changed vocabulary was trained to do as its base does."""

    steps: int
    epochs: float
    seconds: float
    loss_before: float
    """What the change cost on the validation split, as `BeforeAfter.quality_loss` gives it."""
    loss_after: float | None
    """None if training diverged."""
    is_kept: bool
    """Whether it lowered that loss. If not, the weights are as they were before it."""


@dataclass(frozen=True, kw_only=True, repr=False)
class PlanResult(Result):
    """What `pretrain --dry-run` expects. Only the parameters and FLOPs are exact."""

    _report = "pipelines.pretrain.view:describe_plan"

    corpus: SplitSizes
    tokenizer: str
    plan: Plan
    parameters: int
    embedding_parameters: int
    embedding_share: float
    tokens: int
    epochs: float
    flops: int
    memory_bytes: int
    """The peak memory of each process, beyond what the libraries take."""
    free_memory_bytes: int
    seconds: float
    device: str
    processes: int
    warnings: list[str]
    mix: list[MixedCorpus] | None = None
    """With `--mix`, how much of each corpus it would train on."""
    continued: Continuation | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class PretrainResult(SavedResult):
    """A trained model, and how its training went."""

    _report = "pipelines.pretrain.view:describe_model"
    _rows = "curve"

    corpus: SplitSizes
    tokenizer: str
    plan: Plan
    parameters: int
    tokens: int
    """The tokens that it was trained on, over all epochs."""
    epochs: float
    flops: int
    seconds: float
    """The time in training, validation and checkpoints, without steps that had to be redone."""
    tokens_per_second: float
    device: str
    processes: int
    kept_step: int
    validation_bytes: int
    validation_bits_per_byte: float | None
    compressor: Compressed | None
    """What an ordinary compressor needs for the same validation text."""
    curve: list[CurvePoint]
    mix: list[MixedCorpus] | None = None
    """With `--mix`, how much of each corpus it trained on, and its validation score there."""
    tokenizer_note: str | None = None
    """What had to be assumed because the tokenizer's files do not say."""
    continued: Continuation | None = None
    """With `--from`, what it started from."""
