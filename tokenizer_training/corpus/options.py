"""This module defines the options that are shared by every command that reads a corpus."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.parsing import parse_size


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """These options say how to read a corpus. Whatever is not given is detected and reported."""

    column: Sequence[str] = ()
    """The column that holds the text: a name, a dotted path, or a number from 1. If several are
    given, each file uses the first that it has."""
    format: str | None = None
    """The files' format: text (one document per file), lines, csv, tsv, json, jsonl, parquet,
    arrow, xlsx, fasta, fastq or smi."""
    encoding: str | None = None
    """The files' encoding, such as utf-8, utf-16, cp1252, cp1251, gbk, big5 or shift-jis."""
    header: Literal["yes", "no"] | None = None
    """Whether a table's first row names its columns."""
    max_bytes: str | int | None = None
    """Read only this much text from each corpus, such as 20MB."""
    skip_bad_records: bool = False
    """Skip and count malformed records, instead of stopping at the first."""
    parallel: bool = False
    """Treat the files as line-by-line translations, and hold out the same lines of each."""

    def __post_init__(self) -> None:
        columns = [self.column] if isinstance(self.column, str | int) else self.column
        object.__setattr__(self, "column", tuple(map(str, columns)))
        if self.max_bytes is not None:
            object.__setattr__(self, "max_bytes", parse_size("--max-bytes", self.max_bytes))
        if self.header is not None:
            require_one_of("--header", self.header, ("yes", "no"))
        if self.format is not None:
            object.__setattr__(self, "format", self.format.lower())
        if self.parallel and self.format not in (None, "lines"):
            raise UserError(f"--parallel reads lines, so leave out --format {self.format}.")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, ValueError):
                raise UserError(
                    f"--encoding {self.encoding!r} is not a text encoding. Try utf-8, utf-16, "
                    "cp1252, cp1251, gbk, big5 or shift-jis."
                ) from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


@dataclass(frozen=True, kw_only=True)
class HoldoutOptions:
    """These options say how much text to hold out for the validation and test splits."""

    holdout: float | None = None
    """The share to hold out, half for validation and half for test. 0 trains on everything.
    Default: 0.1, or 0 with --validation."""
    validation: str | None = None
    """A corpus to validate on, in place of held-out text."""

    def __post_init__(self) -> None:
        if self.holdout is not None and not 0 <= self.holdout < 1:
            raise UserError(f"--holdout must be at least 0 and below 1, not {self.holdout}.")
