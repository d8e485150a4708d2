"""What went to the Hub, or would go."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PushedFile:
    name: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class PushResult:
    repo_id: str
    kind: str
    """`tokenizer` or `model`."""
    dry_run: bool
    files: list[PushedFile]
    card: str | None
    """None where the one on the Hub was kept."""
    private: bool | None = None
    """None in a dry run, as is the URL."""
    url: str | None = None
    commit: str | None = None
    """None in a dry run, and where the Hub had all of it already."""
