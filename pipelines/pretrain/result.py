"""Models: planned, trained and scored."""

from dataclasses import dataclass

from pipelines.gpt.training.plan import CurvePoint, Plan
from tokenizer_training.analysis.compressors import Compressed
from tokenizer_training.corpus.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class PlanResult:
    """What `pretrain --dry-run` expects. Only the parameters and FLOPs are exact."""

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
    """For each process, beyond what the libraries take."""
    free_memory_bytes: int
    seconds: float
    device: str
    processes: int
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class PretrainResult:
    corpus: SplitSizes
    tokenizer: str
    plan: Plan
    parameters: int
    tokens: int
    """Trained on, repeats counted."""
    epochs: float
    flops: int
    seconds: float
    """Of the steps, with validation and checkpoints. Work that a kill undid is not counted."""
    tokens_per_second: float
    device: str
    processes: int
    kept_step: int
    validation_bytes: int
    validation_bits_per_byte: float | None
    compressor: Compressed | None
    """On the same validation text."""
    curve: list[CurvePoint]
