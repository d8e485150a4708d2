"""The events by which long work reports progress without printing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """Something that the user should know, such as a detected encoding."""

    text: str


@dataclass(frozen=True)
class Step:
    """A report of how far a task has come. `total` is None if the end is not known."""

    task: str
    done: int = 0
    total: int | None = None
    detail: str = ""


Progress = Callable[[Note | Step], None]


def silent(event: Note | Step) -> None:
    """Ignore the event. This is the default `Progress` callback."""


def without_notes(progress: Progress) -> Progress:
    """Return a callback that passes on only the steps."""
    return lambda event: progress(event) if isinstance(event, Step) else None
