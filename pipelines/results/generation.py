"""Generated text."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A preset with its overrides: all that is in force."""

    preset: str
    temperature: float = 1.0
    """0 is greedy."""
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Streamed:
    """A token, as soon as it is made. The texts join up to the sample's."""

    id: int
    text: str
    """Whole characters. Empty while one is unfinished, or while a stop string may be coming."""
    probability: float


@dataclass(frozen=True, kw_only=True)
class Sample:
    preset: str
    prompt: str
    text: str
    """The continuation, without the prompt or a stop string."""
    ids: list[int]
    """The new ones, with those of the end token or the stop string."""
    stop_reason: str
    """`eos`, `stop` or `length`."""
    mean_log_probability: float
    """Of those ids, in nats, by the model before any preset."""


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
class EncodedPrompt:
    text: str
    ids: list[int]
    """What the model was given."""


@dataclass(frozen=True, kw_only=True)
class GenerateResult:
    model: str
    prompts: list[EncodedPrompt]
    seed: int
    presets: list[PresetSummary]
    samples: list[Sample]
    """By preset, and then by prompt."""
