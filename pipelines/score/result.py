"""What `score` returns. The field names are its JSON keys."""

from dataclasses import dataclass

from pipelines.reporting.results import TabularResult
from tokenizer_training.analysis.compressors import Compressed
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.corpus.limit import CorpusCut


@dataclass(frozen=True, kw_only=True)
class Score:
    """A model's score on one corpus."""

    domain: str
    split: str
    left_out_passages: int
    bytes: int
    tokens: int
    bits_per_byte: float | None
    interval: Interval | None
    """The confidence interval of `bits_per_byte`, or None if there is too little text."""
    perplexity: float
    compressor: Compressed
    reason: str | None
    """Why `bits_per_byte` is None."""
    is_weighted: bool = False
    """Whether this is a run's score on a whole mix, in which each corpus counts by its share."""
    cuts: tuple[CorpusCut, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class ScoreResult(TabularResult):
    """A model's scores, with the settings that they were measured with."""

    _report = "pipelines.score.view:describe_scores"
    _main_columns = "domain split bits_per_byte perplexity bytes tokens"

    model: str
    context: int
    stride: int
    count_eos: bool
    results: list[Score]
