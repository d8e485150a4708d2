"""The result of `push`."""

from dataclasses import dataclass

from pipelines.reporting.results import TabularResult


@dataclass(frozen=True, kw_only=True)
class PushedFile:
    """A file's name on the Hub and its size."""

    name: str
    bytes: int


@dataclass(frozen=True, kw_only=True, repr=False)
class PushResult(TabularResult):
    """What was sent, or would be. A dry run has no `url` or `commit`."""

    _report = "pipelines.push.view:describe_push"
    _rows = "files"

    repo_id: str
    kind: str
    """`tokenizer` or `model`."""
    dry_run: bool
    files: list[PushedFile]
    card: str | None
    """The card that was sent, or None if the card on the Hub was kept."""
    private: bool | None = None
    """A dry run does not ask the Hub, and says what a new repository would be."""
    url: str | None = None
    commit: str | None = None
    """The new commit, or None if the Hub already had the same files."""
