"""Generated text."""

from dataclasses import dataclass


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
class EncodedPrompt:
    text: str
    ids: list[int]
    """What the model was given."""
