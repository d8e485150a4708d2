"""What `trim` returns. The field names are its JSON keys."""

from dataclasses import dataclass, field

from pipelines.check.result import Finding
from pipelines.deriving.result import BeforeAfter
from pipelines.models.base_model import ModelSummary
from pipelines.reporting.results import SavedResult
from pipelines.training.result import Distillation
from tokenizer_training.held_out.split import SplitSizes

TRIMMED_KINDS = MODEL_KIND, TOKENIZER_KIND = "trimmed model", "trimmed tokenizer"
ID_MAP_FILE = "id_map.json"
MAX_QUALITY_LOSS, MAX_TOKEN_GROWTH = 0.01, 0.1
HELD_OUT_SHARE = 0.25
"""Held-out text gets this share of each bound, since new text is less like the corpus."""


@dataclass(frozen=True, kw_only=True)
class SizePoint:
    """What one size would do to the validation text of the corpus that it suits least."""

    vocab_size: int
    parameters: int | None
    token_change: float
    """The change in that text's tokens, as a share."""
    quality_loss: float
    """See `BeforeAfter.quality_loss`."""
    cosine: float | None
    is_within_bound: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class TrimResult(SavedResult):
    """What trimming saves, and what it costs."""

    _report = "pipelines.trim.view:REPORT"
    _main_columns = (
        "domain tokens_before tokens_after cosine bits_per_byte_before bits_per_byte_after"
    )

    base: str
    base_hub_id: str | None
    corpus: SplitSizes
    dry_run: bool
    vocab_size_before: int
    vocab_size_after: int
    required_tokens: int
    """How many tokens must stay, whatever the size."""
    parameters_before: int | None
    """None if only a tokenizer was trimmed."""
    parameters_after: int | None
    disk_bytes_before: int | None = None
    """The size of the weights and of `tokenizer.json`. A dry run has none."""
    disk_bytes_after: int | None = None
    auto_vocab_size: int | None
    """The size that `--keep auto` takes. None if no sizes were tried."""
    advice: str
    """`trim`, or `keep` if that size, or else the given one, saves little."""
    curve: list[SizePoint]
    """The sizes that were tried, from small to large."""
    results: list[BeforeAfter]
    """One for each corpus's test text, and last for that of `--general`."""
    lost_scripts: list[str]
    """The scripts of which some characters, or all, are now the unknown token."""
    model: ModelSummary | None
    """The base model. It is None if only a tokenizer was trimmed."""
    has_logits: bool = False
    """Whether the model has an output for each token."""
    could_repair: bool = False
    """Whether `--minutes` was not given, and could be."""
    algorithm: str
    repair: Distillation | None = None
    license: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    """What `check` says of the result, against its base and alone. A dry run has none."""

    @property
    def saving(self) -> float:
        """The share of the parameters that is removed or, for a tokenizer, of its tokens."""
        if self.parameters_before and self.parameters_after:
            return 1 - self.parameters_after / self.parameters_before
        return 1 - self.vocab_size_after / self.vocab_size_before
