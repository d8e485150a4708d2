"""Open one file for the format readers: decompressed, decoded, with LF line ends."""

import codecs
import io
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import ClassVar, Literal, Protocol, TextIO

from tokenizer_training.corpus.chat import TurnFilter
from tokenizer_training.corpus.compression import format_suffix, open_decompressed
from tokenizer_training.corpus.encoding import (
    BOM_ENCODINGS,
    UTF16_IN_BYTES,
    WIDE_ENCODINGS,
    detect_encoding,
    find_utf8,
)
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize

Document = str | Iterator[str]
"""A document's text: a string, or an iterator of blocks if it may be too long for memory."""
BLOCK_SIZE, HEAD_BYTES, START_CHARACTERS = 1 << 20, 8192, 1 << 16
_SCAN_BYTES = 1 << 18
_BOM = "\ufeff"


@dataclass(frozen=True)
class StoredNotes:
    """The `ReadNotes` of one shard, in a form that can be stored."""

    names_by_note: dict[str, list[str]]
    first_problem: str
    empty_records: int
    bad_records: int
    turns_by_role: dict[str, int]
    skipped_parts: dict[str, int]


@dataclass(frozen=True)
class FileShard:
    """The blocks, lines or row groups of a file that one job reads. By default, it is all."""

    start: int = 0
    offset: int = 0
    """The byte at which reading begins, which is `overlap` blocks before `start`."""
    overlap: int = 0
    end: int | None = None
    count: int = 1
    """The number of shards that the file has."""
    encoding: str | None = None
    """The encoding that was detected, which may take a scan of the whole file."""


class ReadNotes:
    """A record of what the readers detected and skipped, which gives each note once.

    Notes are stored with the corpus and quoted in reports, so they name files without paths.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._skip_bad_records = options.skip_bad_records
        self.turns = TurnFilter(options)
        self.unread_files = deque[str]()
        """The file that is being read, and those that follow it."""
        self.at_seam: Callable[[], None] = lambda: None
        """It is called when the blocks of a file pass from one shard to the next."""
        self._names_by_note: defaultdict[str, list[str]] = defaultdict(list)
        self._first_problem = ""
        self.empty_records = self.bad_records = 0

    def add(self, name: str, note: str) -> None:
        """Record a note about the file or option `name`."""
        self._names_by_note[note].append(name)

    def bad_record(self, name: str, problem: str, short_name: str = "") -> None:
        """Raise for a malformed record, or count it if --skip-bad-records was given."""
        if not self._skip_bad_records:
            raise UserError(f"{name}: {problem}. Fix it, or add --skip-bad-records to skip it.")
        self.bad_records += 1
        self._first_problem = self._first_problem or f"{short_name or name}: {problem}"

    def to_stored(self) -> StoredNotes:
        """Return what has been noted so far."""
        records = self._first_problem, self.empty_records, self.bad_records
        turns = dict(self.turns.turns_by_role), dict(self.turns.skipped_parts)
        return StoredNotes(dict(self._names_by_note), *records, *turns)

    def include(self, shard: StoredNotes) -> None:
        """Add the notes of the next shard."""
        for note, names in shard.names_by_note.items():
            self._names_by_note[note] += names
        self._first_problem = self._first_problem or shard.first_problem
        self.empty_records += shard.empty_records
        self.bad_records += shard.bad_records
        self.turns.turns_by_role.update(shard.turns_by_role)
        self.turns.skipped_parts.update(shard.skipped_parts)

    def sentences(self) -> list[str]:
        """Return the notes as sentences, with the files that share a note named together."""
        sentences = [f"{join_names(names)}: {note}." for note, names in self._names_by_note.items()]
        sentences += self.turns.sentences()
        if self.empty_records:
            sentences.append(f"Skipped {pluralize(self.empty_records, 'empty record')}.")
        if self.bad_records:
            skipped = pluralize(self.bad_records, "malformed record")
            sentences.append(f"Skipped {skipped}. The first: {self._first_problem}.")
        return sentences


class Openable(Protocol):
    """Anything that opens as bytes: a `Path` or a file on the Hub."""

    @property
    def name(self) -> str: ...

    def open(self, mode: Literal["rb"]) -> io.BufferedReader: ...


@dataclass
class InputFile:
    """A file to read, with the reading options and a place for notes on it."""

    MAX_RECORD_CHARACTERS: ClassVar[int] = 128_000_000
    """A limit that stops a damaged file from filling the memory. Plain text and FASTA have none."""

    path: Openable
    name: str
    """Its name in errors: the path as the user typed it."""
    short_name: str
    """Its name in notes, which hold no paths."""
    options: ReadOptions
    notes: ReadNotes
    expects_text: bool = True
    """Whether its suffix, or the way it was given, says that it is text."""
    shard: FileShard = FileShard()

    @property
    def suffix(self) -> str:
        """Return the suffix that names the file's format."""
        return format_suffix(self.path.name)

    @cached_property
    def head(self) -> bytes:
        """Return the first 8 kB of the file, decompressed."""
        with self.open_bytes() as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def detected_encoding(self) -> str | None:
        """Return the encoding that the bytes suggest, before it is checked."""
        blocks = [self.head] if self.options.encoding else self._raw_blocks()
        known = self.shard.encoding
        return known or detect_encoding(self.head, blocks, expects_text=self.expects_text)

    @cached_property
    def encoding(self) -> str | None:
        """Return the encoding to decode the file with, or None if the file is binary."""
        requested, detected = self.options.encoding, self.detected_encoding
        if not requested and detected not in ("utf-8", "utf-8-sig"):
            self._check_detected(detected)
        if detected in BOM_ENCODINGS:
            if not requested and detected != "utf-8-sig":
                self.note(f"encoding {detected}, by its byte order mark")
            return detected
        if requested in ("utf-16", "utf-32"):
            return f"{requested}-be" if detected == f"{requested}-be" else f"{requested}-le"
        if requested:
            # A folder's binary files are still skipped, unless their NULs could be wide text.
            is_text = detected is not None or self.expects_text or requested in WIDE_ENCODINGS
            return requested if is_text else None
        if detected and detected != "utf-8":
            self.note(f"encoding {detected}, detected")
        return detected

    @cached_property
    def start(self) -> str:
        """Return the text at the start of the file, by which its format is recognised."""
        with self.text() as text:
            return text.read(START_CHARACTERS)

    def note(self, note: str) -> None:
        """Record something that the user should know about how this file was read."""
        self.notes.add(self.short_name, note)

    def bad_record(self, number: int, problem: str, unit: str = "line") -> None:
        """Report a malformed record, which raises unless --skip-bad-records was given."""
        self.notes.bad_record(self.name, f"{unit} {number} {problem}", self.short_name)

    @contextmanager
    def text(self, newline: str | None = None, offset: int = 0) -> Iterator[TextIO]:
        """Open the file as text. A byte that cannot be decoded is an error that names its line."""
        if (encoding := self.encoding) is None:
            raise self.binary_error()
        with io.TextIOWrapper(self.open_bytes(), encoding, newline=newline) as text:
            if offset:
                text.buffer.seek(offset)
            try:
                yield text
            except UnicodeError:
                problem = self._first_undecodable(encoding)
                raise UserError(
                    f"{self.name}: {problem}. Fix the line, or name the encoding with --encoding."
                ) from None

    def blocks(self) -> Iterator[str]:
        """Yield the text, a block at a time."""
        line_number, last_character, shard = 1, "\n", self.shard
        with self.text(offset=shard.offset) as text:
            blocks = iter(partial(text.read, BLOCK_SIZE), "")
            for number, block in enumerate(blocks, shard.start - shard.overlap):
                if number and number in (shard.start, shard.end):
                    self.notes.at_seam()
                if number == shard.end:
                    return
                if _BOM in block or "\0" in block:
                    block = self._across_joins(last_character + block, line_number)[1:]
                if block:
                    line_number, last_character = line_number + block.count("\n"), block[-1]
                    yield block

    def lines(self, newline: str | None = None, offset: int = 0) -> Iterator[str]:
        """Yield each line with its line end. `newline` is as in `open`."""
        size = min(BLOCK_SIZE, self.MAX_RECORD_CHARACTERS)

        def blocks_of_line(block: str) -> Iterator[str]:
            while block:
                yield block
                block = "" if block[-1] == "\n" else text.readline(size)

        with self.text(newline, offset) as text:
            for number, line in enumerate(iter(partial(text.readline, size), ""), 1):
                if len(line) == size:
                    remedy = "--format text reads lines of any length."
                    line = self.join_record(blocks_of_line(line), f": line {number}", remedy)
                if line[0] == _BOM or "\0" in line:
                    line = self._across_joins(f"\n{line}", number)[1:] or "\n"
                yield line

    def join_record(self, blocks: Iterable[str], location: str, remedy: str) -> str:
        """Join the blocks of one record, or raise as soon as they pass the limit."""
        record, characters = bytearray(), 0  # With one emoji, a string takes 4 bytes a character.
        for block in blocks:
            if (characters := characters + len(block)) > self.MAX_RECORD_CHARACTERS:
                raise self.too_long_error(location, remedy)
            record += block.encode()
        return record.decode()

    def too_long_error(self, location: str, remedy: str) -> UserError:
        """Return the error for a record above the limit. `location` follows the file's name."""
        return UserError(
            f"{self.name}{location} is longer than the limit for one record, "
            f"{self.MAX_RECORD_CHARACTERS:,} characters. {remedy}"
        )

    def binary_error(self) -> UserError:
        """Return the error which says that this file is not text."""
        remedy = "Export its text to txt, CSV or xlsx. If it really is text, give its --encoding."
        if self.suffix in (".zip", ".tar", ".tgz", ".7z", ".rar"):
            remedy = "Unpack the archive, and give its folder."
        return UserError(f"{self.name} is a binary file, not text. {remedy}")

    def open_bytes(self) -> io.BufferedReader:
        """Open the file as decompressed bytes."""
        return open_decompressed(self.path.open("rb"), self.name)

    def _raw_blocks(self) -> Iterator[bytes]:
        """Yield the file's bytes in blocks of whole lines, as far as --max-bytes may reach."""
        limit = self.options.first_bytes
        # Other columns can outweigh the text, but the rest of a huge file need not be read.
        count = limit and 8 * (BLOCK_SIZE + limit) // _SCAN_BYTES
        with self.open_bytes() as file:
            for block in islice(iter(partial(file.read, _SCAN_BYTES), b""), count):
                yield block + file.readline(_SCAN_BYTES)

    def _check_detected(self, encoding: str | None) -> None:
        """Raise if the file is damaged UTF-8, is joined from two encodings, or is in doubt."""
        if encoding is None and not self.expects_text:
            return
        offset, is_wide = 0, str(encoding).startswith("utf-")
        # Damage can make text look binary, which its start then disproves.
        blocks = [self.head.partition(b"\0")[0]] if encoding is None else self._raw_blocks()
        for block in blocks:
            if (start := find_utf8(block, encoding or "ascii")) is not None:
                line = self._line_at(offset + start, encoding or "ascii")
                if is_wide:
                    raise self._joined_error(line, "utf-8", str(encoding))
                raise UserError(
                    f"{self.name}: {self._first_undecodable('utf-8')}, though the file has UTF-8 "
                    f"in line {line}, so it seems damaged or joined from two encodings. Fix it. If "
                    "it really is all in another encoding, name that with --encoding."
                )
            offset += len(block)
        if encoding == "":
            raise UserError(
                f"{self.name}: {self._first_undecodable('utf-8')}, and no other encoding can be "
                "detected. Fix the line, or name the encoding with --encoding."
            )

    def _across_joins(self, text: str, line: int) -> str:
        """Drop the byte order marks of files that were joined, and refuse UTF-16 among them.

        The first character of `text` is only there to show whether a line begins after it.
        """
        if not self.options.encoding and (wide := re.search(UTF16_IN_BYTES, text)):
            line += text.count("\n", 1, wide.start() + 1)
            raise self._joined_error(line, "utf-16", str(self.encoding))
        return re.sub(f"\n{_BOM}+", "\n", text)

    def _joined_error(self, line: int, found: str, detected: str) -> UserError:
        return UserError(
            f"{self.name} is joined from two encodings: near line {line} it is {found}, and "
            f"elsewhere {detected}. Save it in one. If it already is, name that with --encoding."
        )

    def _line_at(self, offset: int, encoding: str) -> int:
        with self.open_bytes() as file:
            starts = range(0, offset, BLOCK_SIZE)
            blocks = (file.read(min(BLOCK_SIZE, offset - start)) for start in starts)
            return 1 + sum(t.count("\n") for t in codecs.iterdecode(blocks, encoding, "ignore"))

    def _first_undecodable(self, encoding: str) -> str:
        """Say in which line, and at which bytes, decoding fails."""
        decoder = codecs.getincrementaldecoder(encoding)()
        line, name = 1, encoding.removesuffix("-sig")
        with self.open_bytes() as file:
            for block in chain(iter(partial(file.read, BLOCK_SIZE), b""), [b""]):
                state = decoder.getstate()
                try:
                    line += decoder.decode(block, final=not block).count("\n")
                except UnicodeDecodeError as error:
                    decoder.setstate(state)
                    valid_bytes = max(0, len(block) - (len(error.object) - error.start))
                    line += decoder.decode(block[:valid_bytes]).count("\n")
                    bad_bytes = error.object[error.start : error.end].hex(" ")
                    return f"line {line} is not valid {name} (bytes {bad_bytes})"
        return f"it is not valid {name}"
