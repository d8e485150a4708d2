"""Models: planned, trained and scored."""

from dataclasses import dataclass

from tokenizer_training.analysis.compressors import Compressed
from tokenizer_training.analysis.intervals import Interval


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
