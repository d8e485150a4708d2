"""What `run` returns. The field names are its JSON keys."""

from dataclasses import dataclass, field

from pipelines.check.result import Finding
from pipelines.choosing.result import ChoiceResult
from pipelines.generate.result import GenerateResult, MoleculeMetrics
from pipelines.push.result import PushResult
from pipelines.reporting.results import SavedResult


@dataclass(frozen=True, kw_only=True)
class LargerModel:
    """What `--plan-for` says about the vocabulary of a model that was not trained."""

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
class RunResult(ChoiceResult, SavedResult):
    """The result of each stage of a run."""

    _report = "pipelines.run.view:REPORT"
    _main_columns = "tokenizer algorithm vocab_size pre_tokenizer behind bytes_per_token"
    _rows = "search.candidates"

    generation: GenerateResult
    plan_for: LargerModel | None = None
    findings: list[Finding] = field(default_factory=list)
    """What `check` says of the model and its tokenizer, on the validation text."""
    molecules: dict[str, MoleculeMetrics] = field(default_factory=dict)
    """For a corpus of SMILES, how good each preset's molecules are. This needs RDKit."""


@dataclass(frozen=True, kw_only=True, repr=False)
class PushedRun(RunResult):
    """What `run --push-to` prints: the run, and the upload of its model."""

    push: PushResult
