"""The frequent strings on which a tokenizer spends most tokens."""

from dataclasses import dataclass

from pipelines.compare.options import MetricOptions
from pipelines.show import ShowResult
from tokenizer_training.analysis.heaps import Heaps
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.standings import SizeGroup


@dataclass(frozen=True, kw_only=True)
class WorstSplit:
    text: str
    count: int
    """In the sample."""
    tokens: list[str]
    """At a typical one of those places. They may reach past it."""


@dataclass(frozen=True, kw_only=True)
class Overlap:
    tokenizers: tuple[str, str]
    shared: int
    """Strings in both, whether each starts a word or continues one."""
    jaccard: float
    """Those, of the strings in either."""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    tokenizer: str
    domain: str
    split: str
    vocab_size: int | None = None
    lossy: bool

    bytes: int
    characters: int
    tokens: int
    bytes_per_token: float | None = None
    characters_per_token: float | None = None
    context_characters: float | None = None
    fertility: float | None = None
    split_word_rate: float | None = None

    bigram_bits_per_byte: float | None = None
    place: int | None = None
    """By the bigram, among the others of its vocabulary size. So are the gap and its test."""
    gap: float | None = None
    gap_interval: Interval | None = None
    p_value: float | None = None

    used_rate: float | None = None
    rare_rate: float | None = None
    entropy_bits: float | None = None
    shannon_efficiency: float | None = None
    renyi_efficiency: float | None = None
    efficiency_vocab_size: int | None = None
    embedding_parameters: int | None = None

    round_trip_rate: float
    unknown_rate: float | None = None
    character_error_rate: float | None = None
    split_character_rate: float | None = None

    whole_atom_rate: float | None = None
    digits_per_token: float | None = None
    aligned_number_rate: float | None = None
    tokens_per_identifier: float | None = None
    identifier_joint_rate: float | None = None
    tokens_per_indent: float | None = None
    parity: float | None = None
    typo_distance: float | None = None

    intervals: dict[str, Interval | None]
    """By the names above, for each figure that can have one."""
    worst_splits: list[WorstSplit]


@dataclass(frozen=True, kw_only=True)
class ComparedDomain:
    name: str
    split: str
    profile: str
    left_out_passages: int
    """Because a candidate was trained on them."""
    sample_bytes: int
    bigram_fitted_bytes: int | None
    bigram_scored_bytes: int | None
    sizes: list[SizeGroup]
    """Of the tokenizers that have a bigram figure."""
    winner: str | None
    """None if first place is shared, or if the vocabularies differ in size."""
    verdict: str
    example: ShowResult
    heaps: Heaps
    """On the bigram's fitting text."""


@dataclass(frozen=True, kw_only=True)
class ComparedTokenizer:
    tokenizer: str
    algorithm: str | None
    vocab_size: int | None
    first_merges: list[tuple[str, str]]
    gini: float | None
    """Of its tokens for each language, with `--parallel`."""


@dataclass(frozen=True, kw_only=True)
class CompareResult:
    options: MetricOptions
    tokenizers: list[ComparedTokenizer]
    overlaps: list[Overlap]
    domains: list[ComparedDomain]
    results: list[Measurement]
    parity_verdict: str | None
