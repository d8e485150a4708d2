"""What `compare` returns. The field names are its JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.compare.options import MetricOptions
from pipelines.reporting.results import TabularResult
from pipelines.reporting.tables import interval_columns
from pipelines.show import ShowResult
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.standings import SizeGroup
from tokenizer_training.analysis.words import Heaps
from tokenizer_training.corpus.limit import CorpusCut


@dataclass(frozen=True, kw_only=True)
class WorstSplit:
    """A frequent string on which a tokenizer spends many tokens."""

    text: str
    count: int
    """How often it occurs in the sample."""
    tokens: list[str]
    """The tokens of a typical occurrence, which may extend past the string."""


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """The count of the strings that two vocabularies share, ignoring `##` and the like."""

    tokenizers: tuple[str, str]
    shared: int
    jaccard: float


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One tokenizer's metrics on one domain. `metrics.py` defines them."""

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
    """Its rank by bigram score within its vocabulary size. The gap is to the leader there."""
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
    """The confidence interval of each metric that can have one, by the metric's field name."""
    worst_splits: list[WorstSplit]
    lost_rate: float | None = None


@dataclass(frozen=True, kw_only=True)
class ComparedDomain:
    """The text of one corpus that was measured, and the tokenizer that won there."""

    name: str
    split: str
    profile: str
    left_out_passages: int
    """The passages that were not measured, because they nearly or exactly repeat training text."""
    sample_bytes: int
    bigram_fitted_bytes: int | None
    bigram_scored_bytes: int | None
    sizes: list[SizeGroup]
    """The tokenizers that have a bigram score, grouped by vocabulary size."""
    winner: str | None
    """The best tokenizer, or None if first place is shared or the vocabularies differ in size."""
    verdict: str
    example: ShowResult
    heaps: Heaps
    """Heaps' law on the text that the bigram model was fitted on."""
    is_weighted: bool = False
    """Whether this is a run's whole mix, whose bytes per token and bigram follow the shares."""
    recommended: str | None = None
    """The tokenizer to use. It is None if all can lose text, and in a run, which makes its own."""
    recommendation: str = ""
    """Why it is recommended, and what would change that."""
    cuts: tuple[CorpusCut, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ComparedTokenizer:
    """The facts about a tokenizer that belong to no single domain."""

    tokenizer: str
    algorithm: str | None
    vocab_size: int | None
    first_merges: list[tuple[str, str]]
    gini: float | None
    """With `--parallel`, the Gini coefficient of its token counts over the languages."""
    note: str | None = None
    """What had to be assumed because the tokenizer's files do not say."""


@dataclass(frozen=True, kw_only=True, repr=False)
class CompareResult(TabularResult):
    """A comparison, with a row in `results` for each domain and tokenizer, in that order."""

    _report = "pipelines.compare.view:REPORT"
    _main_columns = "tokenizer domain vocab_size bytes_per_token bigram_bits_per_byte place lossy"

    options: MetricOptions
    tokenizers: list[ComparedTokenizer]
    overlaps: list[Overlap]
    domains: list[ComparedDomain]
    results: list[Measurement]
    parity_verdict: str | None

    def rows_of(self, domain: ComparedDomain) -> list[Measurement]:
        """Return each tokenizer's measurement on one domain."""
        return [row for row in self.results if row.domain == domain.name]

    def records(self) -> Sequence[dict[str, Any]]:
        """Return a flat row for each domain and tokenizer, as the CSV report has them."""
        ginis = {compared.tokenizer: compared.gini for compared in self.tokenizers}
        cuts = {domain.name: " ".join(map(str, domain.cuts)) for domain in self.domains}
        return [
            _flatten(row) | {"gini": ginis[row.tokenizer], "cuts": cuts[row.domain]}
            for row in self.results
        ]


def _flatten(measurement: Measurement) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in vars(measurement).items():
        if name == "gap_interval":
            row |= interval_columns("gap", value)
        elif name == "intervals":
            for metric, interval in value.items():
                row |= interval_columns(metric, interval)
        elif name == "worst_splits":
            row[name] = " ".join(split.text for split in value)
        else:
            row[name] = value
    return row
