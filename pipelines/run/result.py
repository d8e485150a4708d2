"""This module defines what `run` returns. The field names are its JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipelines.check.result import Finding
from pipelines.compare.result import CompareResult
from pipelines.generate.result import GenerateResult, MoleculeMetrics
from pipelines.pretrain.result import PretrainResult
from pipelines.push.result import PushResult
from pipelines.rank.result import RankResult
from pipelines.reporting.results import TabularResult
from pipelines.score.result import ScoreResult
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.corpus.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class SearchedTokenizer:
    """This is one tokenizer that a run tried."""

    tokenizer: str
    algorithm: str
    vocab_size: int
    pre_tokenizer: str
    """Its profile, or `pattern`, and any digit rule."""
    bits_per_byte: float | None
    """Its score by `measured_by`. Scores by different measures cannot be compared."""
    measured_by: str | None
    """`rank`, `ngram` or `bigram`. A lossy tokenizer has no score."""
    behind: float | None
    """The share by which the model would need more bits per byte with it than with the chosen one.
    This is an estimate, and it can be compared across measures."""
    bytes_per_token: float | None
    runtimes: list[str]


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """This measures a tokenizer against a rival, on seeds or text that did not select it."""

    tokenizer: str
    rival: str
    behind: float
    """The share by which the rival needs more bits per byte."""
    interval: Interval | None
    measured_by: str


@dataclass(frozen=True, kw_only=True)
class BaselineGap:
    """This compares a `--baseline` with the chosen tokenizer."""

    tokenizer: str
    behind: float | None
    """The same estimate as a candidate's. It is None if the baseline is lossy or has no ids."""
    bytes_per_token: float | None
    lossy: bool


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """This lists the tokenizers that a run tried, and sums up what it found."""

    candidates: list[SearchedTokenizer]
    default: str
    """The candidate that one would use without a search."""
    gains: dict[str, float]
    """The share of the default's bits per byte that each of the choices `vocab_size`,
    `pre_tokenizer` and `algorithm` saved."""
    confirmations: list[Confirmation]
    baselines: list[BaselineGap]
    answer: list[str]
    """Three sentences: which tokenizer, how much better it is, and which choice mattered."""


@dataclass(frozen=True, kw_only=True)
class LargerModel:
    """This is what `--plan-for` says about the vocabulary of a model that was not trained."""

    parameters: int
    """The model's parameters, without its embeddings."""
    published_vocab_size: int
    """The size that a published scaling law gives. It was not measured on this corpus."""
    source: str
    is_extrapolated: bool
    """Whether the law was fitted only on smaller models, or only on larger ones."""
    filled_vocab_size: int
    """The size past which BPE adds tokens that the training text has under `min_count` times."""
    min_count: int


@dataclass(frozen=True, kw_only=True, repr=False)
class RunResult(TabularResult):
    """A `RunResult` has the result of each stage of a run."""

    _report = "pipelines.run.view:REPORT"

    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]
    comparison: CompareResult
    ranking: RankResult | None
    chosen_tokenizer: str
    chosen_by: str
    """`rank`, `ngram`, `bigram`, `round_trip_rate` or `only_candidate`."""
    chosen_because: str
    pretraining: PretrainResult
    score: ScoreResult
    generation: GenerateResult
    search: SearchResult | None = None
    """This is None only in results that release 1 stored."""
    plan_for: LargerModel | None = None
    findings: list[Finding] = field(default_factory=list)
    """What `check` says of the model and its tokenizer, on the validation text."""
    molecules: dict[str, MoleculeMetrics] = field(default_factory=dict)
    """For a corpus of SMILES, how good each preset's molecules are. This needs RDKit."""

    def records(self) -> Sequence[object]:
        """Return a row for each tokenizer that was tried."""
        return self.search.candidates if self.search else self.comparison.records()


@dataclass(frozen=True, kw_only=True, repr=False)
class PushedRun(RunResult):
    """A `PushedRun` is what `run --push-to` prints: the run, and the upload of its model."""

    push: PushResult
