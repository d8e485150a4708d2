"""The result of `export`."""

from dataclasses import dataclass

from pipelines.reporting.results import Result


@dataclass(frozen=True, kw_only=True)
class Verification:
    """How an export was compared with the original, by the runtime's own library."""

    bytes: int
    tokens: int
    """The ids of this many tokens were compared, and all were the same."""
    generated_tokens: int | None = None
    """The length of the greedy continuation that was compared, if a model's was."""
    same_generated_tokens: int | None = None
    """How many of those were the same. The others are near ties, which rounding decides."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportResult(Result):
    """The files that were written, and how to use them."""

    _report = "pipelines.export.view:describe_export"

    name: str
    to: str
    kind: str
    """`model` or `tokenizer`."""
    files: list[str]
    verification: Verification | None
    """None if the runtime's library is not installed."""
    usage: str
    """The lines that load the export: a shell command for GGUF, and Python for tiktoken."""
    caveats: list[str]
