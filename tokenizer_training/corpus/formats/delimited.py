"""This module reads CSV and TSV. Every cell stays text: none becomes a number or a null."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from tokenizer_training.corpus.columns import SAMPLE_ROWS, is_non_text
from tokenizer_training.corpus.formats.tables import Row, TableHead, is_blank, usual_width
from tokenizer_training.corpus.input_file import InputFile

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# This noncharacter serves for a table of one column, where commas are part of the text.
_NO_SEPARATOR = "\uffff"
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


@dataclass(frozen=True)
class _Dialect:
    separator: str
    uses_quotes: bool = True
    has_space_after_separator: bool = False


@dataclass(frozen=True)
class _Record:
    line_number: int
    lines: list[str]
    cells: Row
    error: str = ""


def read_csv(file: InputFile, separators: str = ",;\t|") -> Iterator[str]:
    """Yield the text column of a delimited file. `separators` has the likeliest first."""
    csv.field_size_limit(file.MAX_RECORD_CHARACTERS)
    dialect = _find_dialect(file, separators)
    head = _read_head(file, dialect)
    if not head.rows:
        yield from ("" for _ in _numbered_rows(file, dialect))
        return
    layout = head.find_layout(file.options, file.name)
    separator_name = _SEPARATORS.get(dialect.separator)
    file.note(f"separated by {separator_name}, {layout}" if separator_name else str(layout))
    index, width = layout.column.number - 1, layout.width
    expected = f"{'the header has' if layout.has_header else 'the other rows have'} {width}"
    for line_number, cells in layout.data_rows(_numbered_rows(file, dialect)):
        if len(cells) == width or (len(cells) > width and is_blank(cells[width:])):
            yield cells[index]
        elif is_blank(cells):
            yield ""
        else:
            count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
            advice = "; text that holds the separator needs quotes" if len(cells) > width else ""
            file.bad_record(line_number, f"has {count} where {expected}{advice}")


def read_tsv(file: InputFile) -> Iterator[str]:
    """Yield the text column of a delimited file whose separator is probably a tab."""
    return read_csv(file, "\t,;|")


def _numbered_rows(file: InputFile, dialect: _Dialect) -> Iterator[tuple[int, Row]]:
    for record in _parse_records(_table_lines(file), dialect):
        if record.error.startswith("field larger"):
            location = f": the cell that begins in line {record.line_number}"
            raise file.too_long_error(location, "Look there for a quote that is not closed.")
        if record.error:
            file.bad_record(
                record.line_number, "has a quote that is not closed where its cell ends"
            )
        else:
            yield record.line_number, record.cells


def _table_lines(file: InputFile) -> Iterator[str]:
    """Yield the file's lines, with a blank one in place of Excel's `sep=` line."""
    lines = file.lines()
    first = next(lines, "")
    yield "\n" if _EXCEL_SEPARATOR_LINE.fullmatch(first) else first
    yield from lines


def _parse_records(lines: Iterable[str], dialect: _Dialect) -> Iterator[_Record]:
    """Yield each record. After a bad quote, resume at the next line, to lose one record at most."""
    unread, to_retry = iter(lines), deque[str]()
    record_lines: list[str] = []

    def feed() -> Iterator[str]:
        while line := to_retry.popleft() if to_retry else next(unread, ""):
            record_lines.append(line)
            yield line

    line_number = 1
    while True:
        reader = csv.reader(
            feed(),
            delimiter=dialect.separator,
            quoting=csv.QUOTE_MINIMAL if dialect.uses_quotes else csv.QUOTE_NONE,
            skipinitialspace=dialect.has_space_after_separator,
            strict=True,
        )
        try:
            for cells in reader:
                yield _Record(line_number, record_lines, cells)
                line_number, record_lines = line_number + len(record_lines), []
            return
        except csv.Error as error:
            yield _Record(line_number, record_lines[:1], [], str(error))
            to_retry.extendleft(reversed(record_lines[1:]))
            line_number, record_lines = line_number + 1, []


def _read_head(file: InputFile, dialect: _Dialect) -> TableHead:
    rows, characters = list[Row](), 0
    records = _parse_records(_table_lines(file), dialect)
    records = dropwhile(lambda record: not record.error and is_blank(record.cells), records)
    for record in islice(records, SAMPLE_ROWS):
        rows.append(record.cells)
        characters += sum(map(len, record.lines))
        if characters > 2_000_000 and len(rows) > 20:
            break
    return TableHead(rows)


def _find_dialect(file: InputFile, separators: str) -> _Dialect:
    if declared := _EXCEL_SEPARATOR_LINE.fullmatch(next(file.lines(), "")):
        return _Dialect(declared[1])
    tabs = _Dialect("\t", _tsv_uses_quotes(file))
    dialects = [tabs if separator == "\t" else _Dialect(separator) for separator in separators]
    scores = {dialect: _score_dialect(file, dialect) for dialect in dialects}
    # Text is full of commas, so of two equally regular readings the rarer separator is right.
    best = max(dialects, key=lambda dialect: (scores[dialect], dialect.separator != ","))
    has_named_header, regularity = scores[best]
    if not has_named_header and (regularity < 0.5 or (separators[0] == "\t" and best != tabs)):
        return _Dialect(_NO_SEPARATOR, tabs.uses_quotes or _is_one_quoted_column(file))
    head = _read_head(file, best)
    header_index = head.named_header(file.options)
    rows = [row for row in head.rows[header_index or 0 :] if len(row) > 1]
    checked_rows = rows if header_index is None else rows[:1]
    if best == tabs or not all(cell.startswith(" ") for row in checked_rows for cell in row[1:]):
        return best
    if header_index is None and _separator_is_punctuation(rows):
        return _Dialect(_NO_SEPARATOR, _is_one_quoted_column(file))
    return replace(best, has_space_after_separator=True)


def _score_dialect(file: InputFile, dialect: _Dialect) -> tuple[bool, float]:
    """Return whether the dialect reveals a known header, and its share of rows of usual width."""
    head = _read_head(file, dialect)
    header_index, rows = head.named_header(file.options), head.rows
    if header_index is not None:
        width, rows = len(rows[header_index]), rows[header_index:]
    else:
        width = usual_width(rows)
        rows = list(dropwhile(lambda row: len(row) == 1, rows[:5])) + rows[5:]
    if width < 2 or not rows:
        return False, 0.0
    return header_index is not None, sum(len(row) == width for row in rows) / len(rows)


def _separator_is_punctuation(rows: list[Row]) -> bool:
    """Tell sentences from a table with spaced separators: a table has numbers or a header."""
    has_numbers = any(all(is_non_text(row[end]) for row in rows[1:] or rows) for end in (0, -1))
    return not has_numbers and TableHead(rows).guess_header(must_exist=False) is None


def _records_from_first_quote(file: InputFile, separator: str) -> list[_Record]:
    lines = dropwhile(lambda line: '"' not in line, _table_lines(file))
    return list(islice(_parse_records(lines, _Dialect(separator)), SAMPLE_ROWS))


def _is_one_quoted_column(file: InputFile) -> bool:
    """Tell a CSV writer's quotes from a hand-typed list in which some lines begin with a quote."""
    records = _records_from_first_quote(file, _NO_SEPARATOR)
    well_quoted = sum(not record.error and record.lines[0].startswith('"') for record in records)
    malformed = sum(bool(record.error) for record in records)
    return well_quoted >= malformed and file.suffix not in (".tsv", ".tab")


def _tsv_uses_quotes(file: InputFile) -> bool:
    """Return whether a spreadsheet or CSV writer quoted cells, although TSV has no quoting."""
    records = _records_from_first_quote(file, "\t")
    if malformed := sum(bool(record.error) or _has_bare_quote(record) for record in records):
        # Only a writer doubles quotes. In a writer's file, a malformed record is damage, not text.
        doubled = sum('"' in "".join(r.cells) and not _has_bare_quote(r) for r in records)
        return doubled >= malformed
    width = usual_width([record.cells for record in records])
    quoted = [record for record in records if '"' in record.lines[0]]
    if width > 1 and any(_is_two_stray_quotes(record, width) for record in quoted):
        return False
    needs_quotes = any(re.search('["\t\n,]', cell) for record in quoted for cell in record.cells)
    first_line = next((line for line in _table_lines(file) if line.strip()), "")
    is_always_quoted = len(quoted) == sum(not is_blank(record.cells) for record in records)
    return needs_quotes or (is_always_quoted and '"' in first_line)


def _is_two_stray_quotes(record: _Record, width: int) -> bool:
    """Return whether a cell of several lines is really ordinary rows between two stray quotes."""
    rows = [line.rstrip("\n").split("\t") for line in record.lines]
    shapes = {(len(row), is_non_text(row[0]), bool(row[0].strip())) for row in rows}
    has_doubled_quote = '"' in "".join(record.cells)
    return len(rows) > 1 and len(shapes) == 1 and len(rows[0]) == width and not has_doubled_quote


def _has_bare_quote(record: _Record) -> bool:
    """Return whether a cell holds a quote without itself being written in quotes."""
    requoted = ('"' + cell.replace('"', '""') + '"' for cell in record.cells if '"' in cell)
    raw = "".join(record.lines)
    return any(cell not in raw for cell in requoted)
