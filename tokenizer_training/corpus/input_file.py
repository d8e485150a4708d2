"""One file as the format readers see it: unpacked, decoded, and with LF for every line end."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Literal, Protocol, TextIO

from tokenizer_training.corpus import encodings, limits
from tokenizer_training.corpus.compression import COMPRESSED_SUFFIXES, open_unpacked
from tokenizer_training.corpus.notes import ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError

# A document's text, whole or, where it may be too long to hold, in pieces.
Document = str | Iterator[str]
PIECE = 1 << 20


class Stored(Protocol):
    """A `Path`, or a file on the Hub."""

    @property
    def name(self) -> str: ...

    def open(self, mode: Literal["rb"]) -> io.BufferedReader: ...


@dataclass
class InputFile:
    path: Stored
    name: str
    """What errors call it: its path as the user typed it."""
    short_name: str
    """What notes call it."""
    options: ReadOptions
    notes: ReadNotes

    @property
    def suffix(self) -> str:
        """`.csv` for `Export.CSV.gz`."""
        name = Path(self.path.name.lower())
        return name.with_suffix("").suffix if name.suffix in COMPRESSED_SUFFIXES else name.suffix

    @cached_property
    def start(self) -> bytes:
        with open_unpacked(self.path.open("rb"), self.name) as file:
            return file.read(8192)

    @cached_property
    def encoding(self) -> str:
        marked = encodings.marked_encoding(self.start)
        if self.options.encoding and not marked:
            return self.options.encoding
        blocks = self._blocks()
        if isinstance(self.options.max_bytes, int):
            # Other columns can outweigh the text, but the rest of a huge file need not be read.
            blocks = islice(blocks, 8 + 8 * self.options.max_bytes // PIECE)
        encoding = encodings.detect_encoding(blocks, self.name)
        if encoding != "utf-8":
            self.note(f"encoding {encoding}, {'by its byte order mark' if marked else 'detected'}")
        return encoding

    def note(self, note: str) -> None:
        self.notes.add(self.short_name, note)

    def bad_record(self, number: int, problem: str, unit: str = "line") -> None:
        self.notes.bad_record(self.name, f"{unit} {number} {problem}", self.short_name)

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        if encoding in ("utf-16", "utf-32") and not encodings.marked_encoding(self.start):
            order = encodings.unmarked_utf16(self.start) or "le"
            encoding = f"{encoding}-{order[-2:]}"
        with io.TextIOWrapper(open_unpacked(self.path.open("rb"), self.name), encoding) as text:
            try:
                yield text
            except UnicodeError:
                line, found = encodings.first_fault(self._blocks(), encoding) or (1, b"")
                raise UserError(
                    f"{self.name}: line {line} is not valid {self.encoding} (bytes "
                    f"{found.hex(' ')}). Mend the line, or name the encoding with --encoding."
                ) from None

    def lines(self) -> Iterator[str]:
        """Each with its line end."""
        most = limits.MAX_RECORD_CHARACTERS
        with self.text() as text:
            for number, line in enumerate(iter(partial(text.readline, most + 1), ""), 1):
                if len(line) > most:
                    raise limits.record_too_long(
                        f"{self.name}: line {number}", "--format text reads lines of any length."
                    )
                yield line

    def _blocks(self) -> Iterator[bytes]:
        with open_unpacked(self.path.open("rb"), self.name) as file:
            yield from iter(partial(file.read, PIECE), b"")
