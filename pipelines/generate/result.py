"""The result of `generate`."""

from dataclasses import dataclass

from pipelines.models.presets import Settings
from pipelines.models.prompts import EncodedPrompt, Sample
from pipelines.reporting.results import TabularResult


@dataclass(frozen=True, kw_only=True)
class MoleculeMetrics:
    """The usual metrics of generated molecules, by RDKit's canonical SMILES."""

    molecules: int
    validity: float
    """The share that RDKit can parse. A sample that was cut off before any end is invalid."""
    uniqueness: float | None
    """The share of the valid ones that are distinct."""
    novelty: float | None
    """The share of the distinct ones that the corpus lacks."""


@dataclass(frozen=True, kw_only=True)
class PresetSummary:
    """How varied and how original the samples of one preset are."""

    settings: Settings
    repetition: float | None
    """The share of token 4-grams that occurred earlier in the same sample."""
    diversity: float | None
    """The share of distinct token bigrams across all the samples."""
    distinct_rate: float
    """The share of distinct samples."""
    mean_log_probability: float
    copied_rate: float | None
    """The share of bytes that copy a long span or a whole document of the `against` corpus."""
    copied_sample_rate: float | None
    """The share of samples that, with their prompt, are a whole document of that corpus."""
    molecules: MoleculeMetrics | None = None
    """None unless the text is SMILES, and RDKit is installed."""


@dataclass(frozen=True, kw_only=True, repr=False)
class GenerateResult(TabularResult):
    """The samples, ordered by preset and then by prompt."""

    _report = "pipelines.generate.view:describe_samples"
    _main_columns = "preset prompt text stop_reason"
    _rows = "samples"

    model: str
    prompts: list[EncodedPrompt]
    seed: int
    presets: list[PresetSummary]
    samples: list[Sample]
    chat: bool = False
    """Whether each prompt was a user's turn, and each sample is a reply."""
    valid_only: bool = False
    """Whether each sample's text has only its valid molecules. Its ids are as generated."""
    allow_special: bool = False
    """Whether text in a prompt that spells a special token became that token."""
