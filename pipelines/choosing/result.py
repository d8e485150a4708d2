"""What a choice found. The field names are JSON keys of `run`."""

from dataclasses import dataclass

from pipelines.choosing.planned_model import PlannedModel
from pipelines.compare.result import CompareResult
from pipelines.rank.result import RankResult
from pipelines.score.result import ScoreResult
from pipelines.train_tokenizers.result import TrainedTokenizer
from pipelines.training.result import PretrainResult
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.held_out.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class SearchedTokenizer:
    """One tokenizer that a run tried."""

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
    behind_range: Interval | None = None
    """Where a real model's gap should lie."""
    bytes_per_token: float | None
    runtimes: list[str]


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """A tokenizer's lead over a rival, on seeds or text that did not select it."""

    tokenizer: str
    rival: str
    behind: float
    """The share by which the rival needs more bits per byte."""
    interval: Interval | None
    measured_by: str

    @property
    def is_significant(self) -> bool:
        """Whether the whole interval is in the tokenizer's favour."""
        return bool(self.interval and self.interval.low > 0)


@dataclass(frozen=True, kw_only=True)
class BaselineGap:
    """The gap between a `--baseline` and the chosen tokenizer."""

    tokenizer: str
    behind: float | None
    """The same estimate as a candidate's. It is None if the baseline is lossy or has no ids, or
    is of another size than a planned model's."""
    behind_range: Interval | None = None
    bytes_per_token: float | None
    lossy: bool


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """The tokenizers that a run tried, and a summary of what it found."""

    candidates: list[SearchedTokenizer]
    default: str
    """The candidate that one would use without a search."""
    gains: dict[str, float]
    """The share of the default's bits per byte that each of the choices `vocab_size`,
    `pre_tokenizer` and `algorithm` saved."""
    confirmations: list[Confirmation]
    baselines: list[BaselineGap]
    answer: list[str]
    """Three sentences: which tokenizer for which model, how much better, and what mattered."""
    saved_by_superbpe: float | None = None
    """The share of the chosen one's tokens that SuperBPE saves, if it is listed without a score."""


@dataclass(frozen=True, kw_only=True)
class SizeEstimate:
    """How far a planned model would be behind with one vocabulary size."""

    algorithm: str
    vocab_size: int
    bytes_per_token: float
    behind: float
    behind_range: Interval | None
    """None for a size so far behind that its gap cannot be estimated."""
    is_extrapolated: bool
    """Whether the corpus's curves were continued to this size, and not measured at it."""


@dataclass(frozen=True, kw_only=True)
class SizePlan(PlannedModel):
    """A model that was not trained, with the vocabulary size that suits it best."""

    algorithm: str
    vocab_size: int
    bytes_per_token: float
    embedding_parameters: int
    sizes: list[SizeEstimate]
    measured_vocab_size: int
    """The largest size at which the corpus's curves were measured."""
    needed_bytes: int
    """About how much text has each token of such a vocabulary `min_count` times."""
    filled_vocab_size: int
    """About how many of its tokens the train split has that often."""
    min_count: int
    published_vocab_size: int
    """For reference, what the law of `source` gives for English web text."""
    source: str

    def epochs(self, vocab_size: int, bytes_per_token: float) -> float:
        """Return the share of the text that the same FLOPs get through with another tokenizer."""
        planned = self.flops_per_byte(self.vocab_size, self.bytes_per_token)
        return planned / self.flops_per_byte(vocab_size, bytes_per_token)


@dataclass(frozen=True, kw_only=True, repr=False)
class ChoiceResult:
    """The part of a run's result that says how its tokenizer was chosen, and how that scored."""

    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]
    comparison: CompareResult
    ranking: RankResult | None
    chosen_tokenizer: str
    chosen_by: str
    """`rank`, `ngram`, `bigram`, `round_trip_rate` or `only_candidate`."""
    chosen_because: str
    search: SearchResult
    pretraining: PretrainResult
    score: ScoreResult
