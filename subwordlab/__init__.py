"""Which tokenizer should I use, and how do I know?

The public Python API. Each name is imported when it is first used, so this import is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipelines.gpt.options import Budget as Budget
    from pipelines.gpt.options import LaunchOptions as LaunchOptions
    from pipelines.gpt.options import ModelOptions as ModelOptions
    from pipelines.gpt.options import RankOptions as RankOptions
    from pipelines.gpt.presets import SamplingOptions as SamplingOptions
    from pipelines.results.generation import Streamed as Streamed
    from pipelines.stages.compare import compare as compare
    from pipelines.stages.explaining.distance import explain_distance as explain_distance
    from pipelines.stages.explaining.insides import explain_attention as explain_attention
    from pipelines.stages.explaining.insides import explain_embeddings as explain_embeddings
    from pipelines.stages.explaining.merges import explain_merges as explain_merges
    from pipelines.stages.explaining.next_token import explain_next as explain_next
    from pipelines.stages.explaining.windows import explain_windows as explain_windows
    from pipelines.stages.generate import generate as generate
    from pipelines.stages.plan_pretraining import plan_pretraining as plan_pretraining
    from pipelines.stages.pretrain import pretrain as pretrain
    from pipelines.stages.publishing.options import PushOptions as PushOptions
    from pipelines.stages.push import push as push
    from pipelines.stages.rank import rank as rank
    from pipelines.stages.read import read as read
    from pipelines.stages.run import run as run
    from pipelines.stages.score import score as score
    from pipelines.stages.show import show as show
    from pipelines.stages.stats import stats as stats
    from pipelines.stages.train_tokenizers import train_tokenizers as train_tokenizers
    from pipelines.views.report import write_report as write_report
    from tokenizer_training.analysis.options import MetricOptions as MetricOptions
    from tokenizer_training.corpus.options import HoldoutOptions as HoldoutOptions
    from tokenizer_training.corpus.options import ReadOptions as ReadOptions
    from tokenizer_training.errors import UserError as UserError
    from tokenizer_training.progress import Note as Note
    from tokenizer_training.progress import Step as Step
    from tokenizer_training.training.options import TokenizerOptions as TokenizerOptions

_STAGES = (
    "run",
    "read",
    "stats",
    "train_tokenizers",
    "show",
    "compare",
    "rank",
    "plan_pretraining",
    "pretrain",
    "score",
    "generate",
    "push",
)
_HOMES = {name: f"pipelines.stages.{name}" for name in _STAGES} | {
    "explain_merges": "pipelines.stages.explaining.merges",
    "explain_windows": "pipelines.stages.explaining.windows",
    "explain_embeddings": "pipelines.stages.explaining.insides",
    "explain_attention": "pipelines.stages.explaining.insides",
    "explain_next": "pipelines.stages.explaining.next_token",
    "explain_distance": "pipelines.stages.explaining.distance",
    "SamplingOptions": "pipelines.gpt.presets",
    "write_report": "pipelines.views.report",
    "PushOptions": "pipelines.stages.publishing.options",
    "Budget": "pipelines.gpt.options",
    "LaunchOptions": "pipelines.gpt.options",
    "ModelOptions": "pipelines.gpt.options",
    "RankOptions": "pipelines.gpt.options",
    "MetricOptions": "tokenizer_training.analysis.options",
    "HoldoutOptions": "tokenizer_training.corpus.options",
    "ReadOptions": "tokenizer_training.corpus.options",
    "TokenizerOptions": "tokenizer_training.training.options",
    "UserError": "tokenizer_training.errors",
    "Streamed": "pipelines.results.generation",
    "Note": "tokenizer_training.progress",
    "Step": "tokenizer_training.progress",
}

if not TYPE_CHECKING:  # Type checkers would take any misspelt name for one that this finds.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'subwordlab' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return list(_HOMES)
