"""The options of every command that reads a corpus."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tokenizer_training.errors import UserError, require_one_of, require_unicode
from tokenizer_training.options import Options
from tokenizer_training.parsing import parse_size, split_commas


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """How to read a corpus. Whatever is not given is detected and reported."""

    heading = "Reading the corpus"

    column: Sequence[str] = ()
    """The column that holds the text: a name, a dotted path, or a number from 1. If several are
    given, each file uses the first that it has."""
    join: Sequence[str] = ()
    """Make one document of these fields of each record, as in instruction,input,output."""
    role: Sequence[str] = ()
    """Keep only the turns of a chat that have this role, such as assistant. May be repeated."""
    separator: str = "<|endoftext|>"
    """A line of a text file that holds only this ends a document. `none` turns that off.
    Default: `<|endoftext|>`."""
    format: str | None = None
    """The files' format: text, lines, csv, tsv, json, jsonl, parquet, arrow, xlsx, fasta, fastq,
    genbank, smi, conllu, warc or wikiextractor."""
    encoding: str | None = None
    """The files' encoding, such as utf-8, utf-16, cp1252, cp1251, gbk, big5 or shift-jis."""
    header: Literal["yes", "no"] | None = None
    """Whether a table's first row names its columns."""
    max_bytes: str | int | None = None
    """Read only this much text from each corpus, such as 20MB."""
    spread: bool = False
    """With --max-bytes, take a random sample from across each corpus instead of its start."""
    skip_bad_records: bool = False
    """Skip and count malformed records, instead of stopping at the first."""
    parallel: bool = False
    """Treat the files as line-by-line translations, and hold out the same lines of each."""

    def validate(self) -> None:
        columns = [self.column] if isinstance(self.column, str | int) else self.column
        object.__setattr__(self, "column", tuple(map(str, columns)))
        object.__setattr__(self, "join", split_commas(self.join))
        object.__setattr__(self, "role", split_commas(self.role))
        if self.column and self.join:
            raise UserError("Give --column for one field, or --join for several, but not both.")
        require_unicode("--separator", self.separator)
        if len(self.separator.strip().splitlines()) > 1:
            raise UserError("--separator must be the text of a single line.")
        if self.spread and self.max_bytes is None:
            raise UserError("--spread needs the size of its sample, as in --max-bytes 20MB.")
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

    @property
    def requested_columns(self) -> Sequence[str]:
        """The columns that --column or --join names."""
        return self.column or self.join

    @property
    def separator_line(self) -> str | None:
        """The line that ends a document, or None if no line does."""
        return None if self.separator.lower() == "none" else self.separator.strip()

    @property
    def first_bytes(self) -> int | None:
        """The amount of text after which reading stops, or None if all is read."""
        return None if self.max_bytes is None or self.spread else int(self.max_bytes)
