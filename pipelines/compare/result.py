"""What `compare` returns. The field names are its JSON keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pipelines.compare.options import MetricOptions
from pipelines.reporting.glossary import Better
from pipelines.reporting.results import TabularResult
from pipelines.reporting.tables import interval_columns
from pipelines.reporting.text import format_number, format_percent, three_decimals, two_decimals
from pipelines.show import ShowResult
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.standings import SizeGroup
from tokenizer_training.analysis.words import Heaps
from tokenizer_training.corpus.limit import CorpusCut
from tokenizer_training.formatting import abbreviate


def _metric(group: str, title: str, format: Callable[[float], str], better: Better = None) -> Any:
    """Declare a field as a metric that reports show. Its docstring is its entry in the glossary."""
    shown = {"group": group, "title": title, "format": format, "better": better}
    return field(default=None, metadata=shown)


_size, _vocabulary = partial(_metric, "Size"), partial(_metric, "Vocabulary")
_fidelity, _domain = partial(_metric, "Fidelity"), partial(_metric, "Domain")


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
    """One tokenizer's metrics on one domain. A metric that does not apply is None.

    To add one, declare it here, and measure it in `TokenizedSample.measure` or, if it covers the
    whole text, in `TokenCounts.metrics`. Its interval, its columns and its glossary entry follow.
    """

    tokenizer: str
    domain: str
    split: str
    vocab_size: int | None = _vocabulary("Vocabulary", format_number)
    """The number of tokens, special ones too."""
    lossy: bool

    bytes: int
    characters: int
    tokens: int
    bytes_per_token: float | None = _size("Bytes per token", three_decimals, "higher")
    """The UTF-8 bytes of the text, divided by its tokens. More means shorter sequences."""
    characters_per_token: float | None = _size("Characters per token", three_decimals, "higher")
    """The Unicode code points of the text, divided by its tokens."""
    context_characters: float | None = _size("Characters in a context", format_number, "higher")
    """How much text fits in a context of {context:,} tokens."""
    fertility: float | None = _size("Tokens per word", three_decimals, "lower")
    """The mean number of tokens in a word, also called fertility. A phrase counts only once."""
    split_word_rate: float | None = _size("Words split", format_percent, "lower")
    """The share of words that are split into several tokens."""

    bigram_bits_per_byte: float | None = _metric(
        "Learnability", "Bigram bits per byte", three_decimals, "lower"
    )
    """The loss of a bigram model, which predicts each token from the one before it and is fitted on
    other text of the domain. A lossy tokenizer gets no score."""
    place: int | None = None
    """Its rank by bigram score within its vocabulary size. The gap is to the leader there."""
    gap: float | None = None
    gap_interval: Interval | None = None
    p_value: float | None = None

    used_rate: float | None = _vocabulary("Used", format_percent, "higher")
    """The share of the vocabulary that occurs."""
    rare_rate: float | None = _vocabulary("Rare", format_percent, "lower")
    """The share of the used tokens that occur fewer than {rare_below} times. Both Used and Rare
    depend on the size of the text."""
    entropy_bits: float | None = None
    shannon_efficiency: float | None = _vocabulary("Shannon efficiency", three_decimals, "higher")
    """The entropy of the token counts, divided by the maximum for the {efficiency_over} vocabulary.
    It is 1 if all tokens are equally frequent."""
    renyi_efficiency: float | None = _vocabulary("Rényi efficiency", three_decimals, "higher")
    """The same ratio, with Rényi entropy of order {renyi_order:g}."""
    efficiency_vocab_size: int | None = None
    embedding_parameters: int | None = _vocabulary("Embedding parameters", abbreviate, "lower")
    """The vocabulary size times a model width of {width:,}."""

    round_trip_rate: float = _fidelity("Round trips", format_percent, "higher")
    """The share of texts that are unchanged after encoding and decoding."""
    unknown_rate: float | None = _fidelity("Unknown", format_percent, "lower")
    """The share of tokens that are unknown."""
    character_error_rate: float | None = _fidelity("Character errors", format_percent, "lower")
    """The edit distance between the text and its decoding, divided by the text's length. It passes
    100% if the decoding is longer than the text, as when <unk> stands for one character."""
    split_character_rate: float | None = _fidelity("Characters split", format_percent, "lower")
    """The share of characters whose bytes are split over several tokens."""

    whole_atom_rate: float | None = _domain("Atoms whole", format_percent, "higher")
    """The share of multi-character atoms, such as Cl and [N+], that stay in one token."""
    digits_per_token: float | None = _domain("Digits per token", two_decimals)
    """The mean number of digits in a token, within numbers of two or more digits."""
    aligned_number_rate: float | None = _domain("Thousands aligned", format_percent, "higher")
    """The share of integers of four or more digits that are split at every thousands boundary."""
    tokens_per_identifier: float | None = _domain("Tokens per identifier", two_decimals, "lower")
    """The mean number of tokens that overlap an identifier or keyword."""
    identifier_joint_rate: float | None = _domain("Splits at word parts", format_percent, "higher")
    """The share of splits inside identifiers that fall at an underscore, case change or digit."""
    tokens_per_indent: float | None = _domain("Tokens per indent", two_decimals, "lower")
    """The mean number of tokens that overlap a line's indentation."""
    parity: float | None = _size("Parity", two_decimals, "lower")
    """The tokens of this language, divided by those of the same lines in the first language."""
    typo_distance: float | None = _fidelity("Typo distance", two_decimals, "lower")
    """The edit distance, in tokens, between a word and the same word with one letter dropped, added
    or replaced."""

    intervals: dict[str, Interval | None]
    """The confidence interval of each metric that can have one, by the metric's field name."""
    worst_splits: list[WorstSplit]
    lost_rate: float | None = _fidelity("Text lost", format_percent, "lower")
    """The share of the text's characters that are dropped, unknown or stripped of an accent."""
    changed_rate: float | None = _fidelity("Text changed", format_percent, "lower")
    """The share of characters whose spacing, punctuation, case or Unicode form changes."""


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
    """The reasons for `recommended`. In a run, it names only the leaders by bigram score."""
    example: ShowResult
    heaps: Heaps
    """Heaps' law on the text that the bigram model was fitted on."""
    is_weighted: bool = False
    """Whether this is a run's whole mix, whose bytes per token and bigram follow the shares."""
    recommended: str | None = None
    """The tokenizer to use. It is None if all can lose text, and in a run, which makes its own."""
    recommendation: str = ""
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
