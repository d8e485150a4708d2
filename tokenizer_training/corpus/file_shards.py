"""Divide one large file into shards, which together give what reading it whole does.

Where a passage ends depends on where the previous one did. So a shard of plain text begins a few
blocks early, in which its cuts fall into step with the previous shard's, and each seam is verified.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tokenizer_training.corpus.files import Listing
from tokenizer_training.corpus.formats import choose_format, columnar, json_records, plain
from tokenizer_training.corpus.input_file import (
    BLOCK_SIZE,
    FileShard,
    InputFile,
    ReadNotes,
    StoredNotes,
)
from tokenizer_training.corpus.limit import ByteQuota, Passage
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError

# A smaller file is read about as soon as the workers would start.
_MAX_SHARD_BYTES = 64_000_000
# These hold the 2 MiB of a document that settle the size of its passages.
_OVERLAP_BLOCKS = 3
_UTF8 = "utf-8", "utf-8-sig"


class NeedsWholeFile(Exception):
    """The signal that only reading a file in one piece gives its passages, or its first fault."""


def is_large(path: Path) -> bool:
    """Return whether a file is too large for one shard."""
    return path.stat().st_size > _MAX_SHARD_BYTES


def plan_shards(listing: Listing, options: ReadOptions) -> list[FileShard]:
    """Return the shards of a listing's only file, which are none if it cannot be divided."""
    file, starts = listing.input_file(listing.files[0], options, ReadNotes(options)), [FileShard()]
    with suppress(UserError):  # Reading raises it again, after the faults of earlier files.
        starts += _shard_starts(file, listing.has_code)
    # A power of two keeps most numbers of cores busy until the end.
    halvings = ((listing.files[0].stat().st_size - 1) // _MAX_SHARD_BYTES).bit_length()
    count = min(2**halvings, len(starts))
    encoding = vars(file).get("detected_encoding")  # Parquet has none to detect.
    starts = [starts[number * len(starts) // count] for number in range(count)]
    ends = [*(shard.start for shard in starts[1:]), None]
    return [
        replace(shard, end=end, count=count, encoding=encoding)
        for shard, end in zip(starts, ends, strict=True)
        if count > 1
    ]


def _shard_starts(file: InputFile, is_among_code: bool) -> Iterable[FileShard]:
    """Return the places after the file's start at which its reader can begin."""
    with file.open_bytes() as stream:
        if not stream.seekable():  # It is compressed.
            return ()
    if file.head.startswith(b"PAR1") and choose_format(file) == "parquet":
        return map(FileShard, range(1, columnar.count_row_groups(file)))
    if file.detected_encoding not in _UTF8 or file.encoding not in _UTF8:
        return ()
    format = choose_format(file)
    if format == "jsonl" or (format == "json" and not is_among_code):
        has_objects = file.start.startswith("{") and json_records.is_json_lines(file)
        return _line_starts(file) if has_objects else ()
    return _block_starts(file)[:-_OVERLAP_BLOCKS] if format == "text" else ()


def _block_starts(file: InputFile) -> list[FileShard]:
    """Find the bytes at which the blocks of a UTF-8 file begin, without decoding it.

    A shard must have the same blocks as the whole file, since lines are searched block by block.
    """
    has_mark = file.encoding == "utf-8-sig" and file.head.startswith(codecs.BOM_UTF8)
    starts, number, missing, last = [], 0, has_mark + BLOCK_SIZE + 1, b""
    with file.open_bytes() as stream:
        while data := stream.read(min(missing, BLOCK_SIZE // 4)):
            codes = np.frombuffer(data, np.int8)
            missing -= int(np.count_nonzero(codes >= -64))  # The others continue a character.
            missing += last + data[:1] == b"\r\n"
            if b"\r" in data:
                missing += int(np.count_nonzero((codes[:-1] == 13) & (codes[1:] == 10)))
            last = data[-1:]
            if not missing:
                number, missing = number + 1, BLOCK_SIZE
                if last != codecs.BOM_UTF8[:1]:  # Only the text before a mark says if it stays.
                    offset = stream.tell() - 1
                    starts.append(FileShard(number + _OVERLAP_BLOCKS, offset, _OVERLAP_BLOCKS))
    return starts


def _line_starts(file: InputFile) -> Iterator[FileShard]:
    """Yield the start of a line after each block of a JSON Lines file."""
    with file.open_bytes() as stream:
        lines = 0
        while data := stream.read(BLOCK_SIZE) + stream.readline(BLOCK_SIZE):
            if b"\r" in data and re.search(rb"\r(?!\n)", data):
                return  # A lone CR ends a line too, so later numbers would be wrong.
            lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            if data.endswith(b"\n") and stream.peek(1).startswith(b"{"):
                yield FileShard(lines, stream.tell())


def between_seams(
    passages: Iterable[Passage],
    shard: FileShard,
    notes: ReadNotes,
    quota: ByteQuota,
    uncut: list[int],
) -> Iterator[Passage]:
    """Yield a shard's own passages, and add to `uncut` the bytes read but not cut at each seam.

    Two shards that have as many of those at their seam go on with the same passages.
    """
    cut_bytes, empty_records, own = 0, [0], int(shard.overlap > 0)

    def at_seam() -> None:
        if not cut_bytes:  # The document may have begun with more white space than was read.
            raise NeedsWholeFile
        uncut.append(quota.used - cut_bytes)
        empty_records.append(notes.empty_records)

    notes.at_seam = at_seam
    for passage in passages:
        cut_bytes += len(passage.text)
        if len(uncut) == own:
            yield passage
    empty_records += [notes.empty_records] * 2  # A file that has shrunk may have reached no seam.
    notes.empty_records = empty_records[own + 1] - empty_records[own]


def without_repeats(shards: list[StoredNotes], options: ReadOptions) -> list[StoredNotes]:
    """Return the notes of one file's shards, with all that describe the file in the first."""
    if len(shards) == 1:
        return shards
    notes = {note: names for shard in shards for note, names in shard.names_by_note.items()}
    for note in [n for n in plain.separator_notes(options.separator.strip()) if n in notes][1:]:
        del notes[note]
    return [replace(s, names_by_note={} if number else notes) for number, s in enumerate(shards)]
