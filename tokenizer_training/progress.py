"""How long work tells its caller what is happening, without printing anything itself."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """Something that the user should know, such as a detected encoding."""

    text: str


@dataclass(frozen=True)
class Step:
    """How far a task has come. `total` is None where the end is not known."""

    task: str
    done: int = 0
    total: int | None = None
    detail: str = ""


Progress = Callable[[Note | Step], None]


def silent(event: Note | Step) -> None:
    """The default `Progress`."""
