"""Models: planned, trained and scored."""

from dataclasses import dataclass

from pipelines.results.corpora import SplitSizes
from tokenizer_training.analysis.compressors import Compressed
from tokenizer_training.analysis.intervals import Interval


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a budget was resolved into. With the seed, it repeats a training run."""

    size: str
    """`custom` where the layers, heads or width are not those of a named size."""
    layers: int
    heads: int
    width: int
    context: int
    train_stride: int
    batch_size: int
    muon_learning_rate: float
    adamw_learning_rate: float
    weight_decay: float
    dropout: float
    input_noise: float
    steps: int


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
class CurvePoint:
    step: int
    loss: float
    """Nats a token, on the training batches since the point before."""
    validation_bits_per_byte: float | None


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


@dataclass(frozen=True, kw_only=True)
class Score:
    domain: str
    split: str
    left_out_passages: int
    bytes: int
    tokens: int
    bits_per_byte: float | None
    interval: Interval | None
    """Of `bits_per_byte`, over other text like this. None where there is too little."""
    perplexity: float
    compressor: Compressed
    reason: str | None
    """Why `bits_per_byte` is None."""


@dataclass(frozen=True, kw_only=True)
class ScoreResult:
    model: str
    context: int
    stride: int
    count_eos: bool
    results: list[Score]
