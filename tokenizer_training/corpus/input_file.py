"""This module opens one file for the format readers: decompressed, decoded, with LF line ends."""

import codecs
import io
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, filterfalse, islice
from typing import ClassVar, Literal, Protocol, TextIO

import chardet

from tokenizer_training.corpus.chat import TurnFilter
from tokenizer_training.corpus.compression import format_suffix, open_decompressed
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize

Document = str | Iterator[str]
"""A document's text: a string, or an iterator of blocks if it may be too long for memory."""
BLOCK_SIZE, HEAD_BYTES, START_CHARACTERS = 1 << 20, 8192, 1 << 16

# chardet's names for files that begin with a byte order mark.
_BOM_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
# Without a byte order mark, small images and programs can pass for these.
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
# Rarer encodings win by chance on short Western text. Subsets such as Latin-1 are left out for
# their supersets, which can also decode the rest of the file.
_DETECTED_ENCODINGS = (
    *_BOM_ENCODINGS,
    *("ascii", "utf-8", *(f"cp{number}" for number in (*range(1250, 1259), 874, 932, 949))),
    *("iso8859-2", "iso8859-5", "iso8859-6", "iso8859-7", "koi8-r", "koi8-u"),
    *("mac-roman", "mac-cyrillic", "gb18030", "big5hkscs", "euc_jis_2004"),
)
# This is scaled by the share of non-ASCII bytes, as even a right guess scores low on numbers.
_MIN_CONFIDENCE = 0.2
_SAMPLE_BYTES, _SAMPLE_HEAD_BYTES, _SCAN_BLOCK_BYTES = 2048, 512, 4096
# The middle of a long ASCII run, in fours so that UTF-16 and UTF-32 stay aligned without it.
_ASCII_FILLER = re.compile(rb"(?<=[\0-\x7f]{16})(?:[\0-\x7f]{4})+(?=[\0-\x7f]{16})")
# These are blanked in the sample. chardet would take "BMI,..." for a bitmap, a log with colour
# codes for binary data, and short UTF-8 with one stray NUL for UTF-16.
_MISLEADING_BYTES = re.compile(rb"\A(?:BM|MZ|ID3|OTTO)|[\0\b\x1b]|\x1a\Z")


@dataclass(frozen=True)
class StoredNotes:
    """These are the `ReadNotes` of one shard, in a form that can be stored."""

    names_by_note: dict[str, list[str]]
    first_problem: str
    empty_records: int
    bad_records: int
    turns_by_role: dict[str, int]
    skipped_parts: dict[str, int]


class ReadNotes:
    """`ReadNotes` gathers what the readers detected and skipped, so that each note is given once.

    Notes are stored with the corpus and quoted in reports, so they name files without paths.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._skip_bad_records = options.skip_bad_records
        self.turns = TurnFilter(options.role)
        self.unread_files = deque[str]()
        """The file that is being read, and those that follow it."""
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
    """An `Openable` is a `Path` or a file on the Hub."""

    @property
    def name(self) -> str: ...

    def open(self, mode: Literal["rb"]) -> io.BufferedReader: ...


@dataclass
class InputFile:
    """An `InputFile` is a file to read, with the reading options and a place for notes on it."""

    MAX_RECORD_CHARACTERS: ClassVar[int] = 128_000_000
    """This stops a damaged file from filling the memory. Plain text and FASTA have no limit."""

    path: Openable
    name: str
    """Its name in errors: the path as the user typed it."""
    short_name: str
    """Its name in notes, which hold no paths."""
    options: ReadOptions
    notes: ReadNotes
    expects_text: bool = True
    """Whether its suffix, or the way it was given, says that it is text."""

    @property
    def suffix(self) -> str:
        """Return the suffix that names the file's format."""
        return format_suffix(self.path.name)

    @cached_property
    def head(self) -> bytes:
        """Return the first 8 kB of the file, decompressed."""
        with self._open() as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def encoding(self) -> str | None:
        """Return the encoding to decode the file with, or None if the file is binary."""
        requested = self.options.encoding
        sample = self._encoding_sample()
        candidates = _DETECTED_ENCODINGS + (_WIDE_ENCODINGS if self.expects_text else ())
        guess = chardet.detect(sample, include_encodings=candidates, compat_names=False)
        detected = "utf-8" if guess["encoding"] == "ascii" else guess["encoding"]
        if detected in _BOM_ENCODINGS:
            if not requested and detected != "utf-8-sig":
                self.note(f"encoding {detected}, by its byte order mark")
            return detected
        if requested in ("utf-16", "utf-32"):
            return f"{requested}-be" if detected == f"{requested}-be" else f"{requested}-le"
        if requested:
            # A folder's binary files are still skipped, unless their NULs could be wide text.
            is_text = detected or self.expects_text or requested in _WIDE_ENCODINGS
            return requested if is_text else None
        if detected and detected != "utf-8":
            non_ascii_bytes = len(sample) - len(sample.decode("ascii", "ignore"))
            if guess["confidence"] < _MIN_CONFIDENCE * non_ascii_bytes / len(sample):
                raise UserError(
                    f"{self.name} is not valid UTF-8, and its encoding cannot be detected. Name it "
                    "with --encoding. If it is damaged UTF-8, --encoding utf-8 finds the line."
                )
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
    def text(self) -> Iterator[TextIO]:
        """Open the file as text. A byte that cannot be decoded is an error that names its line."""
        if (encoding := self.encoding) is None:
            raise self.binary_error()
        with io.TextIOWrapper(self._open(), encoding) as text:
            try:
                yield text
            except UnicodeError:
                line, bad_bytes = self._first_undecodable(encoding)
                raise UserError(
                    f"{self.name}: line {line} is not valid {encoding.removesuffix('-sig')} (bytes "
                    f"{bad_bytes.hex(' ')}). Fix the line, or name the encoding with --encoding."
                ) from None

    def blocks(self) -> Iterator[str]:
        """Yield the whole text, a block at a time."""
        with self.text() as text:
            yield from iter(partial(text.read, BLOCK_SIZE), "")

    def lines(self) -> Iterator[str]:
        """Yield each line with its line end."""
        size = min(BLOCK_SIZE, self.MAX_RECORD_CHARACTERS)

        def blocks_of_line(block: str) -> Iterator[str]:
            while block:
                yield block
                block = "" if block[-1] == "\n" else text.readline(size)

        with self.text() as text:
            for number, line in enumerate(iter(partial(text.readline, size), ""), 1):
                if len(line) == size:
                    remedy = "--format text reads lines of any length."
                    line = self.join_record(blocks_of_line(line), f": line {number}", remedy)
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

    def _open(self) -> io.BufferedReader:
        return open_decompressed(self.path.open("rb"), self.name)

    def _encoding_sample(self) -> bytes:
        """Return the file's start, and then its first non-ASCII bytes with the text around them.

        The first accent may come megabytes in. The sample is small because chardet rules out UTF-8
        at one bad byte in it, whereas a bad byte after it is reported with its line.
        """
        if self.head.count(0) > max(1, len(self.head) // 100):
            return self.head  # So many NULs mean binary data or UTF-16, which the start shows.
        max_blocks = 0 if self.options.encoding else None
        if max_blocks is None and self.options.first_bytes:
            # Other columns can outweigh the text, but the rest of a huge file need not be read.
            max_blocks = 8 * (BLOCK_SIZE + self.options.first_bytes) // _SCAN_BLOCK_BYTES
        with self._open() as file:
            sample = file.read(_SAMPLE_HEAD_BYTES)
            blocks = islice(iter(partial(file.read, _SCAN_BLOCK_BYTES), b""), max_blocks)
            for block in filterfalse(bytes.isascii, blocks):
                sample += _ASCII_FILLER.sub(b"", block)
                if len(sample) >= _SAMPLE_BYTES:
                    break
        return _MISLEADING_BYTES.sub(lambda match: b" " * len(match[0]), sample[:_SAMPLE_BYTES])

    def _first_undecodable(self, encoding: str) -> tuple[int, bytes]:
        """Return the line number and the bytes at which decoding fails."""
        decoder = codecs.getincrementaldecoder(encoding)()
        line = 1
        with self._open() as file:
            for block in chain(iter(partial(file.read, BLOCK_SIZE), b""), [b""]):
                state = decoder.getstate()
                try:
                    line += decoder.decode(block, final=not block).count("\n")
                except UnicodeDecodeError as error:
                    decoder.setstate(state)
                    valid_bytes = max(0, len(block) - (len(error.object) - error.start))
                    line += decoder.decode(block[:valid_bytes]).count("\n")
                    return line, error.object[error.start : error.end]
        return 1, b""
