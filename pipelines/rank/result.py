"""Tokenizers, ranked by the same small GPT on each."""

from dataclasses import dataclass

from pipelines.gpt.training.plan import CurvePoint, Plan
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.standings import SizeGroup
from tokenizer_training.corpus.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class SeedResult:
    seed: int
    bits_per_byte: float
    curve: list[CurvePoint]
    """On a small sample of the held-out text, without EOS."""


@dataclass(frozen=True, kw_only=True)
class Ranked:
    tokenizer: str
    vocab_size: int
    bits_per_byte: float
    """The mean over the seeds."""
    interval: Interval | None
    place: int
    """At this budget, among all sizes. Shared where not distinguished."""
    gap: float | None
    """To the first result."""
    gap_interval: Interval | None
    p_value: float | None
    """Of the gap, Holm-corrected."""
    bigram_bits_per_byte: float
    beats_bigram: bool
    bytes_per_token: float
    steps: int
    trained_bytes: int
    """Of one model, as are the tokens, epochs and FLOPs. Repeats count."""
    trained_tokens: int
    epochs: float
    flops: int
    parameters: int
    context_bytes: float
    runs: list[SeedResult]


@dataclass(frozen=True, kw_only=True)
class Excluded:
    tokenizer: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class BudgetResult:
    """What one budget showed about the sizes of vocabulary."""

    flops: int
    """Of one model, the mean over the tokenizers."""
    leaders: list[str]
    is_screen: bool


@dataclass(frozen=True, kw_only=True)
class RankResult:
    corpus: SplitSizes
    split: str
    scored_bytes: int
    left_out_passages: int
    equal: str
    """`flops` or `bytes`."""
    plan: Plan
    """Its steps are those of the largest vocabulary."""
    device: str
    results: list[Ranked]
    excluded: list[Excluded]
    sizes: list[SizeGroup]
    is_screen: bool
    """Some model did not clearly beat its bigram."""
    other_budgets: list[BudgetResult]
    """Earlier rankings in this folder, of the same tokenizers, text and recipe."""
    best_compression: str
    winner: str | None = None
    """None in a screen, if first place is shared, or if other budgets leave it in doubt."""
    verdict: str = ""
