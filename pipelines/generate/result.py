"""Generated text."""

from dataclasses import dataclass

from pipelines.gpt.decoding.presets import Settings
from pipelines.gpt.decoding.samples import EncodedPrompt, Sample


@dataclass(frozen=True, kw_only=True)
class PresetSummary:
    settings: Settings
    repetition: float | None
    """Of the runs of four tokens, those that came earlier in their own sample."""
    diversity: float | None
    """Of the pairs of tokens in all the samples, the distinct ones."""
    distinct_rate: float
    """Of the samples, the distinct ones."""
    mean_log_probability: float
    copied_rate: float | None
    """With `--against`: of the bytes, those in a long run or a whole document of that text."""
    copied_sample_rate: float | None
    """Of the samples with their prompts, those that are a whole document of it."""


@dataclass(frozen=True, kw_only=True)
class GenerateResult:
    model: str
    prompts: list[EncodedPrompt]
    seed: int
    presets: list[PresetSummary]
    samples: list[Sample]
    """By preset, and then by prompt."""
