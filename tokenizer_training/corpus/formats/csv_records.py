"""This module parses a CSV or TSV file of a known dialect into records."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice

from tokenizer_training.corpus.columns import SAMPLE_ROWS
from tokenizer_training.corpus.formats.tables import Row, TableHead, is_blank
from tokenizer_training.corpus.input_file import BLOCK_SIZE, InputFile

EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """A `Dialect` says how a file separates and quotes its cells."""

    separator: str
    quote: str | None = '"'
    has_space_after_separator: bool = False


@dataclass(frozen=True)
class Record:
    """A `Record` is one row, with the lines that it was parsed from."""

    line_number: int
    lines: list[str]
    cells: Row
    error: str = ""


def table_lines(file: InputFile) -> Iterator[str]:
    """Yield the file's lines, with a blank one in place of Excel's `sep=` line."""
    lines = file.lines()
    first = next(lines, "")
    yield "\n" if EXCEL_SEPARATOR_LINE.fullmatch(first) else first
    yield from lines


def parse_records(file: InputFile, dialect: Dialect, line_number: int = 1) -> Iterator[Record]:
    """Yield each record from that line on. After a bad quote, resume at the next line."""
    csv.field_size_limit(2**31 - 1)  # Our own limit applies before the memory is spent.
    unread, to_retry = islice(table_lines(file), line_number - 1, None), deque[str]()
    lookahead, check_at = _Lookahead(file), min(BLOCK_SIZE, file.MAX_RECORD_CHARACTERS // 2)
    record_lines: list[str] = []

    def feed() -> Iterator[str]:
        characters = 0
        while line := to_retry.popleft() if to_retry else next(unread, ""):
            if not record_lines:
                characters = 0
            elif characters - len(record_lines[-1]) < check_at <= characters:
                lookahead.check_cell(line_number, record_lines, str(dialect.quote))
            record_lines.append(line)
            characters += len(line)
            yield line

    while True:
        reader = csv.reader(
            feed(),
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
            skipinitialspace=dialect.has_space_after_separator,
            strict=True,
        )
        try:
            for cells in reader:
                yield Record(line_number, record_lines, cells)
                line_number, record_lines = line_number + len(record_lines), []
            return
        except csv.Error as error:
            yield Record(line_number, record_lines[:1], [], str(error))
            to_retry.extendleft(reversed(record_lines[1:]))
            line_number, record_lines = line_number + 1, []


def read_head(file: InputFile, dialect: Dialect) -> TableHead:
    """Return the first rows, from which the header and the text column are found."""
    rows, characters = list[Row](), 0
    records = parse_records(file, dialect)
    records = dropwhile(lambda record: not record.error and is_blank(record.cells), records)
    for record in islice(records, SAMPLE_ROWS):
        rows.append(record.cells)
        characters += sum(map(len, record.lines))
        if characters > 2_000_000 and len(rows) > 20:
            break
    return TableHead(rows)


class _Lookahead:
    """This finds the end of a long cell ahead of the parser, which would hold it 5 times over."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._blocks = file, file.blocks()
        self._text, self._line_number = "", 1

    def check_cell(self, first_line: int, lines: list[str], quote: str) -> None:
        """Raise if the quoted cell that is open after these lines runs past the limit."""
        while (count := first_line + len(lines) - self._line_number) > 0 and self._has_text():
            *passed, rest = self._text.split("\n", count)
            self._line_number += len(passed)
            self._text = rest if len(passed) == count else ""
        characters = sum(map(len, lines))
        while count == 0 and self._has_text():
            while self._text.endswith(quote) and (more := next(self._blocks, "")):
                self._text += more  # That quote may be the first of a pair.
            end = self._text.replace(2 * quote, "  ").find(quote)
            characters += len(self._text) if end < 0 else end
            if characters > self._file.MAX_RECORD_CHARACTERS:
                location = f": the cell that begins in line {first_line}"
                raise self._file.too_long_error(location, "Look there for an unclosed quote.")
            if end >= 0:
                return
            self._line_number, self._text = self._line_number + self._text.count("\n"), ""

    def _has_text(self) -> bool:
        self._text = self._text or next(self._blocks, "")
        return bool(self._text)
