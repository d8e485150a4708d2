"""Tokenizers, measured without a model."""

from dataclasses import dataclass

from pipelines.results.tokenizers import ShowResult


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
