"""This module defines what `run` returns. The field names are its JSON keys."""

from dataclasses import dataclass

from pipelines.compare.result import CompareResult
from pipelines.generate.result import GenerateResult
from pipelines.pretrain.result import PretrainResult
from pipelines.push.result import PushResult
from pipelines.rank.result import RankResult
from pipelines.score.result import ScoreResult
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.corpus.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """A `RunResult` has the result of each stage of a run."""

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
    """A `PushedRun` is what `run --push-to` prints: the run, and the upload of its model."""

    push: PushResult
