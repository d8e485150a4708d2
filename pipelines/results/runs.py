"""A whole run."""

from dataclasses import dataclass

from pipelines.results.comparison import CompareResult
from pipelines.results.corpora import SplitSizes
from pipelines.results.generation import GenerateResult
from pipelines.results.models import PretrainResult, ScoreResult
from pipelines.results.publishing import PushResult
from pipelines.results.ranking import RankResult
from pipelines.results.tokenizers import TrainedTokenizer


@dataclass(frozen=True, kw_only=True)
class RunResult:
    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]
    comparison: CompareResult
    ranking: RankResult | None
    chosen_tokenizer: str
    chosen_by: str
    """`rank`, `bigram`, `round_trip_rate` or `only_candidate`."""
    chosen_because: str
    pretraining: PretrainResult
    score: ScoreResult
    generation: GenerateResult


@dataclass(frozen=True, kw_only=True)
class PushedRun(RunResult):
    """What `run --push-to` prints."""

    push: PushResult
