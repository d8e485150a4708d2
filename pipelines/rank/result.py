"""What `rank` returns. The field names are its JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.reporting.results import TabularResult
from pipelines.reporting.tables import interval_columns
from pipelines.training.plan import CurvePoint, Plan
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.standings import SizeGroup
from tokenizer_training.held_out.mix import MixedCorpus
from tokenizer_training.held_out.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class SeedResult:
    """The score of one model."""

    seed: int
    bits_per_byte: float
    curve: list[CurvePoint]
    """The learning curve, on a small sample of the held-out text and without EOS."""


@dataclass(frozen=True, kw_only=True)
class Ranked:
    """One tokenizer's row in a ranking."""

    tokenizer: str
    vocab_size: int
    bits_per_byte: float
    """The mean over the seeds."""
    interval: Interval | None
    place: int
    """Its place among all sizes. Tokenizers that cannot be told apart share a place."""
    gap: float | None
    """Its bits per byte minus the first tokenizer's."""
    gap_interval: Interval | None
    p_value: float | None
    """The Holm-corrected p-value of the gap."""
    bigram_bits_per_byte: float
    beats_bigram: bool
    bytes_per_token: float
    steps: int
    trained_bytes: int
    """The bytes, tokens, epochs and FLOPs are those of one model. Repeated text counts."""
    trained_tokens: int
    epochs: float
    flops: int
    parameters: int
    context_bytes: float
    runs: list[SeedResult]
    mix: list[MixedCorpus] | None = None
    """With `--mix`, how much of each corpus one model got, and the scores there."""
    note: str | None = None
    """What had to be assumed because the tokenizer's files do not say."""


@dataclass(frozen=True, kw_only=True)
class Excluded:
    """Why a tokenizer could not be ranked."""

    tokenizer: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class BudgetResult:
    """The tokenizers that came first at one budget."""

    flops: int
    """The FLOPs of one model, as the mean over the tokenizers."""
    leaders: list[str]
    is_screen: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class RankResult(TabularResult):
    """A ranking, with the best tokenizer first."""

    _report = "pipelines.rank.view:REPORT"
    _main_columns = "tokenizer vocab_size place bits_per_byte gap bytes_per_token"

    corpus: SplitSizes
    split: str
    scored_bytes: int
    left_out_passages: int
    equal: str
    """What each model got the same amount of: `flops` or `bytes`."""
    plan: Plan
    """Its steps are those of the largest vocabulary."""
    device: str
    results: list[Ranked]
    excluded: list[Excluded]
    sizes: list[SizeGroup]
    is_screen: bool
    """Whether the ranking is preliminary, because some model did not clearly beat its bigram."""
    other_budgets: list[BudgetResult]
    """Earlier rankings in this folder, of the same tokenizers, text and recipe."""
    best_compression: str
    winner: str | None = None
    """None if the ranking is preliminary, first place is shared, or other budgets disagree."""
    verdict: str = ""
    recommended: str | None = None
    """The tokenizer to use, with or without a winner."""
    recommendation: str = ""
    """Why it is recommended, and what would change that."""

    def records(self) -> Sequence[dict[str, Any]]:
        """Return a flat row for each tokenizer, as the CSV report has them."""
        cuts = " ".join(map(str, self.corpus.cuts))
        return [_flatten(ranked) | {"cuts": cuts} for ranked in self.results]


def _flatten(ranked: Ranked) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in vars(ranked).items():
        if name in ("interval", "gap_interval"):
            row |= interval_columns("gap" if name == "gap_interval" else "bits_per_byte", value)
        elif name == "runs":
            row["seeds"] = len(value)
        elif name == "mix":
            row |= {f"bits_per_byte on {c.name}": c.bits_per_byte for c in value or ()}
        else:
            row[name] = value
    return row
