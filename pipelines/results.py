"""What the stages return. `--json` prints these as they are, so their field names are a promise.

A value that does not apply is None, never 0.
"""

from dataclasses import dataclass
from typing import Any

import msgspec

from tokenizer_training.analysis.compressors import Compressed
from tokenizer_training.analysis.heaps import Heaps
from tokenizer_training.analysis.intervals import Interval

SCHEMA_VERSION = 1


def as_document(result: object) -> dict[str, Any]:
    return {"schema_version": SCHEMA_VERSION, **msgspec.to_builtins(result)}


@dataclass(frozen=True, kw_only=True)
class WordCount:
    word: str
    count: int


@dataclass(frozen=True, kw_only=True)
class DomainStats:
    name: str
    documents: int
    bytes: int
    characters: int
    bytes_per_character: float
    scripts: dict[str, float]
    """Shares of the characters that belong to a script."""
    words: int
    types: int
    duplicates: int
    """Documents that repeat an earlier one exactly."""
    empty_records: int
    bad_records: int
    commonest_words: list[WordCount]
    heaps: Heaps
    zipf: list[tuple[int, int]]
    """Ranks, evenly spaced on a log scale, with their counts."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class StatsResult:
    pattern: str
    domains: list[DomainStats]


@dataclass(frozen=True, kw_only=True)
class SplitSizes:
    name: str
    holdout: float
    train_bytes: int
    validation_bytes: int
    test_bytes: int


@dataclass(frozen=True, kw_only=True)
class TrainedTokenizer:
    tokenizer: str
    """Also the name of its folder."""
    algorithm: str
    style: str
    profile: str | None
    requested_vocab_size: int | None
    vocab_size: int
    lossy: bool
    trained_bytes: int
    """Less than the training text where a sample was taken."""


@dataclass(frozen=True, kw_only=True)
class TokenizersResult:
    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]


@dataclass(frozen=True, kw_only=True)
class Tokenized:
    tokenizer: str
    tokens: list[str]
    ids: list[int] | None
    round_trip: bool
    lossy: bool


@dataclass(frozen=True, kw_only=True)
class ShowResult:
    text: str
    results: list[Tokenized]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    tokenizer: str
    domain: str
    split: str
    vocab_size: int | None
    bytes: int
    tokens: int
    bytes_per_token: float | None
    characters_per_token: float | None
    round_trip_rate: float
    lossy: bool
    bigram_bits_per_byte: float | None


@dataclass(frozen=True, kw_only=True)
class ComparedDomain:
    name: str
    split: str
    left_out_passages: int
    """Because a candidate was trained on them."""
    bigram_fitted_bytes: int | None
    bigram_scored_bytes: int | None
    best: str | None
    verdict: str
    example: ShowResult


@dataclass(frozen=True, kw_only=True)
class CompareResult:
    domains: list[ComparedDomain]
    results: list[Measurement]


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


@dataclass(frozen=True, kw_only=True)
class Sample:
    preset: str
    text: str
    """The continuation, without the prompt."""
    ids: list[int]
    """The new ones, with the end token if there was one."""
    stop_reason: str
    """`eos` or `length`."""


@dataclass(frozen=True, kw_only=True)
class GenerateResult:
    model: str
    prompt: str
    seed: int
    samples: list[Sample]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]
    comparison: CompareResult
    chosen_tokenizer: str
    chosen_by: str
    pretraining: PretrainResult
    score: ScoreResult
    generation: GenerateResult
