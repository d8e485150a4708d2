"""What `run` returns. The field names are its JSON keys."""

from dataclasses import dataclass, field

from pipelines.check.result import Finding
from pipelines.choosing.result import ChoiceResult, SizePlan
from pipelines.generate.result import GenerateResult, MoleculeMetrics
from pipelines.push.result import PushResult
from pipelines.reporting.results import SavedResult


@dataclass(frozen=True, kw_only=True, repr=False)
class RunResult(ChoiceResult, SavedResult):
    """The result of each stage of a run."""

    _report = "pipelines.run.view:REPORT"
    _main_columns = "tokenizer algorithm vocab_size pre_tokenizer behind bytes_per_token"
    _rows = "search.candidates"

    generation: GenerateResult
    plan_for: SizePlan | None = None
    """The model that the tokenizer is for, if that is not the run's own."""
    larger_models: list[SizePlan] = field(default_factory=list)
    """Otherwise, the size for each of a few usual models, if the run searched the size."""
    findings: list[Finding] = field(default_factory=list)
    """What `check` says of the model and its tokenizer, on the validation text."""
    molecules: dict[str, MoleculeMetrics] = field(default_factory=dict)
    """For a corpus of SMILES, how good each preset's molecules are. This needs RDKit."""


@dataclass(frozen=True, kw_only=True, repr=False)
class PushedRun(RunResult):
    """What `run --push-to` prints: the run, and the upload of its model."""

    push: PushResult
