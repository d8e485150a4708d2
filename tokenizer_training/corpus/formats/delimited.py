"""Read CSV and TSV: find the dialect, and parse it. No cell becomes a number or a null."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from tokenizer_training.corpus.columns import SAMPLE_ROWS, is_non_text
from tokenizer_training.corpus.formats.tables import Row, TableHead, is_blank, usual_width
from tokenizer_training.corpus.input_file import BLOCK_SIZE, InputFile
from tokenizer_training.formatting import pluralize

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# This noncharacter serves for a table of one column, where commas are part of the text.
_NO_SEPARATOR = "\uffff"
_MAX_LINES_BEFORE_QUOTE = 20_000
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """The way in which a file separates and quotes its cells."""

    separator: str
    quote: str | None = '"'
    has_space_after_separator: bool = False


@dataclass(frozen=True)
class Record:
    """One row, with the lines that it was parsed from."""

    line_number: int
    lines: list[str]
    cells: Row
    error: str = ""


def read_csv(file: InputFile, separators: str = ",;\t|") -> Iterator[str]:
    """Yield the text column of a delimited file. `separators` has the likeliest first."""
    dialect = _find_dialect(file, separators)
    head = _read_head(file, dialect)
    if not head.rows:
        yield from ("" for _ in _numbered_rows(file, dialect))
        return
    layout = head.find_layout(file.options, file.name)
    separator_name = _SEPARATORS.get(dialect.separator)
    quoting = ", quoted with '" if dialect.quote == "'" else ""
    separated = f"separated by {separator_name}{quoting}, " if separator_name else ""
    file.note(f"{separated}{layout}")
    width, spills = layout.width, list[int]()
    expected = f"the other rows have {width}"
    if layout.has_header:
        expected = f"the header has {layout.header_width}"
    try:
        for line_number, cells in layout.data_rows(_numbered_rows(file, dialect)):
            if len(cells) >= width and is_blank(cells[max(width, layout.header_width) :]):
                if len(cells) > width and not is_blank(cells[width:]):
                    spills.append(line_number)
                yield from layout.texts(cells, file.notes.turns)
            elif is_blank(cells):
                yield ""
            else:
                problem = f"has {pluralize(len(cells), 'cell')} where {expected}"
                if len(cells) > width:
                    problem += "; text that holds the separator needs quotes"
                file.bad_record(line_number, problem)
    finally:  # With --max-bytes, the reading may end early.
        if spills:
            rows = "1 row spills" if len(spills) == 1 else f"{len(spills):,} rows spill"
            file.note(
                f"{rows} into the unnamed columns, which are left out (first in line {spills[0]})"
            )


def read_tsv(file: InputFile) -> Iterator[str]:
    """Yield the text column of a delimited file whose separator is probably a tab."""
    return read_csv(file, "\t,;|")


def _numbered_rows(file: InputFile, dialect: Dialect) -> Iterator[tuple[int, Row]]:
    for record in _parse_records(file, dialect):
        if record.error:
            problem = "has a quote that is not closed where its cell ends"
            if f"\\{dialect.quote}" in record.lines[0]:
                problem += "; CSV doubles a quote inside a cell, and does not put \\ before it"
            file.bad_record(record.line_number, problem)
        else:
            yield record.line_number, record.cells


def _table_lines(file: InputFile) -> Iterator[str]:
    """Yield the file's lines, with a blank one in place of Excel's `sep=` line."""
    lines = file.lines()
    first = next(lines, "")
    yield "\n" if _EXCEL_SEPARATOR_LINE.fullmatch(first) else first
    yield from lines


def _parse_records(file: InputFile, dialect: Dialect, line_number: int = 1) -> Iterator[Record]:
    """Yield each record from that line on. After a bad quote, resume at the next line."""
    csv.field_size_limit(2**31 - 1)  # Our own limit applies before the memory is spent.
    unread, to_retry = islice(_table_lines(file), line_number - 1, None), deque[str]()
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


def _read_head(file: InputFile, dialect: Dialect) -> TableHead:
    """Return the first rows, from which the header and the text column are found."""
    rows, characters = list[Row](), 0
    records = _parse_records(file, dialect)
    records = dropwhile(lambda record: not record.error and is_blank(record.cells), records)
    for record in islice(records, SAMPLE_ROWS):
        rows.append(record.cells)
        characters += sum(map(len, record.lines))
        if characters > 2_000_000 and len(rows) > 20:
            break
    return TableHead(rows)


class _Lookahead:
    """A reader that finds a long cell's end before the parser, which would hold it 5 times over."""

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


def _find_dialect(file: InputFile, separators: str) -> Dialect:
    """Return the file's dialect. `separators` has the one that its suffix suggests first."""
    if declared := _EXCEL_SEPARATOR_LINE.fullmatch(next(file.lines(), "")):
        return _choose_quote(file, Dialect(declared[1]))
    tabs = Dialect("\t", '"' if _tsv_uses_quotes(file) else None)
    dialects = [tabs if separator == "\t" else Dialect(separator) for separator in separators]
    dialects = [_choose_quote(file, dialect) for dialect in dialects]
    scores = {dialect: _score_dialect(file, dialect) for dialect in dialects}
    # Text is full of commas, so of two equally regular readings the rarer separator is right.
    best = max(dialects, key=lambda dialect: (scores[dialect], dialect.separator != ","))
    has_named_header, regularity = scores[best]
    # A TSV file without tabs may be misnamed, or have one column. Only a regular table overrules.
    min_regularity = 0.9 if separators[0] == "\t" != best.separator else 0.5
    if not has_named_header and regularity < min_regularity:
        return Dialect(_NO_SEPARATOR, '"' if tabs.quote or _is_one_quoted_column(file) else None)
    head = _read_head(file, best)
    header_index = head.named_header(file.options)
    rows = [row for row in head.rows[header_index or 0 :] if len(row) > 1]
    checked_rows = rows if header_index is None else rows[:1]
    if best == tabs or not all(cell.startswith(" ") for row in checked_rows for cell in row[1:]):
        return best
    if header_index is None and _separator_is_punctuation(rows):
        return Dialect(_NO_SEPARATOR, '"' if _is_one_quoted_column(file) else None)
    return replace(best, has_space_after_separator=True)


def _score_dialect(file: InputFile, dialect: Dialect) -> tuple[bool, float]:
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


def _records_from_first_quote(file: InputFile, separator: str) -> list[Record]:
    numbers = (number for number, line in enumerate(_table_lines(file), 1) if '"' in line)
    if not (first := next(numbers, None)):
        return []
    return list(islice(_parse_records(file, Dialect(separator), first), SAMPLE_ROWS))


def _choose_quote(file: InputFile, dialect: Dialect) -> Dialect:
    """Return the dialect with `'` for its quote, if that is more than an apostrophe in the file."""
    if dialect.separator not in file.start:
        return dialect
    opening, single = f"{dialect.separator}'", replace(dialect, quote="'")
    lines = enumerate(islice(_table_lines(file), _MAX_LINES_BEFORE_QUOTE), 1)
    if not (first := next((n for n, line in lines if line[:1] == "'" or opening in line), None)):
        return dialect
    head = _read_head(file, single).rows
    width = usual_width(head)

    def count_misfits(dialect: Dialect) -> int:
        records = islice(_parse_records(file, dialect, first), SAMPLE_ROWS)
        return sum(bool(r.error) or len(r.cells) not in (0, width) for r in records)

    misfits = count_misfits(single)
    # A writer that quotes all text also quotes the header, where no apostrophe could be.
    has_quoted_header = head and file.start.startswith(f"'{head[0][0]}'{opening}")
    fits_better = 2 * misfits < count_misfits(dialect) or (has_quoted_header and not misfits)
    return single if width > 1 and fits_better else dialect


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


def _is_two_stray_quotes(record: Record, width: int) -> bool:
    """Return whether a cell of several lines is really ordinary rows between two stray quotes."""
    rows = [line.rstrip("\n").split("\t") for line in record.lines]
    shapes = {(len(row), is_non_text(row[0]), bool(row[0].strip())) for row in rows}
    has_doubled_quote = '"' in "".join(record.cells)
    return len(rows) > 1 and len(shapes) == 1 and len(rows[0]) == width and not has_doubled_quote


def _has_bare_quote(record: Record) -> bool:
    """Return whether a cell holds a quote without itself being written in quotes."""
    requoted = ('"' + cell.replace('"', '""') + '"' for cell in record.cells if '"' in cell)
    raw = "".join(record.lines)
    return any(cell not in raw for cell in requoted)
