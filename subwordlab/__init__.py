"""subwordlab finds out which tokenizer suits your text, and shows how it knows.

This is the public Python API. Each name is imported when it is first used, so that
`import subwordlab` is instant. To add a name, add a line of the form `import x as x` below.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipelines.cache import CacheResult as CacheResult
    from pipelines.cache import cache as cache
    from pipelines.check.api import check as check
    from pipelines.check.result import CheckResult as CheckResult
    from pipelines.compare.api import compare as compare
    from pipelines.compare.options import MetricOptions as MetricOptions
    from pipelines.compare.result import CompareResult as CompareResult
    from pipelines.encode.api import encode as encode
    from pipelines.encode.result import EncodeResult as EncodeResult
    from pipelines.explain.distance import explain_distance as explain_distance
    from pipelines.explain.merges import explain_merges as explain_merges
    from pipelines.explain.model import explain_attention as explain_attention
    from pipelines.explain.model import explain_embeddings as explain_embeddings
    from pipelines.explain.model import explain_next as explain_next
    from pipelines.explain.result import AttentionResult as AttentionResult
    from pipelines.explain.result import DistanceResult as DistanceResult
    from pipelines.explain.result import EmbeddingsResult as EmbeddingsResult
    from pipelines.explain.result import MergesResult as MergesResult
    from pipelines.explain.result import NextResult as NextResult
    from pipelines.explain.result import WindowsResult as WindowsResult
    from pipelines.explain.windows import explain_windows as explain_windows
    from pipelines.export.api import export as export
    from pipelines.export.result import ExportResult as ExportResult
    from pipelines.extend.api import extend as extend
    from pipelines.extend.result import ExtendResult as ExtendResult
    from pipelines.generate.api import generate as generate
    from pipelines.generate.result import GenerateResult as GenerateResult
    from pipelines.models.presets import SamplingOptions as SamplingOptions
    from pipelines.models.prompts import Streamed as Streamed
    from pipelines.pretrain.api import continue_pretraining as continue_pretraining
    from pipelines.pretrain.api import plan_continued_pretraining as plan_continued_pretraining
    from pipelines.pretrain.api import plan_pretraining as plan_pretraining
    from pipelines.pretrain.api import pretrain as pretrain
    from pipelines.push.api import push as push
    from pipelines.push.options import PushOptions as PushOptions
    from pipelines.push.result import PushResult as PushResult
    from pipelines.rank.api import rank as rank
    from pipelines.rank.options import RankOptions as RankOptions
    from pipelines.rank.result import RankResult as RankResult
    from pipelines.read import read as read
    from pipelines.reporting.progress import show_progress as show_progress
    from pipelines.reporting.results import write_report as write_report
    from pipelines.run.api import run as run
    from pipelines.run.result import RunResult as RunResult
    from pipelines.score.api import score as score
    from pipelines.score.result import ScoreResult as ScoreResult
    from pipelines.show import ShowResult as ShowResult
    from pipelines.show import show as show
    from pipelines.stats.api import stats as stats
    from pipelines.stats.result import StatsResult as StatsResult
    from pipelines.train_tokenizers.api import train_tokenizers as train_tokenizers
    from pipelines.train_tokenizers.result import TokenizersResult as TokenizersResult
    from pipelines.training.options import Budget as Budget
    from pipelines.training.options import ContinueOptions as ContinueOptions
    from pipelines.training.options import LaunchOptions as LaunchOptions
    from pipelines.training.options import ModelOptions as ModelOptions
    from pipelines.training.result import PlanResult as PlanResult
    from pipelines.training.result import PretrainResult as PretrainResult
    from pipelines.trim.api import trim as trim
    from pipelines.trim.result import TrimResult as TrimResult
    from tokenizer_training.corpus.options import ReadOptions as ReadOptions
    from tokenizer_training.errors import UserError as UserError
    from tokenizer_training.held_out.split import HoldoutOptions as HoldoutOptions
    from tokenizer_training.progress import Note as Note
    from tokenizer_training.progress import Step as Step
    from tokenizer_training.training.options import TokenizerOptions as TokenizerOptions

__version__ = "0.1.0"

if not TYPE_CHECKING:  # Otherwise `__getattr__` would make type checkers accept misspelt names.
    # The imports above never run. They are read from this file, so each name is listed only once.
    _MODULES = {
        alias.asname: node.module
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'subwordlab' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return list(_MODULES)
