"""This module defines the result of `push`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PushedFile:
    """A `PushedFile` is a file's name on the Hub and its size."""

    name: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class PushResult:
    """This says what was sent, or would be. A dry run has no `private`, `url` or `commit`."""

    repo_id: str
    kind: str
    """`tokenizer` or `model`."""
    dry_run: bool
    files: list[PushedFile]
    card: str | None
    """The card that was sent, or None if the card on the Hub was kept."""
    private: bool | None = None
    url: str | None = None
    commit: str | None = None
    """The new commit, or None if the Hub already had the same files."""
