"""CSV and TSV. Every cell stays the text that it was: nothing is taken for a number or a null."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from tokenizer_training.corpus import limits
from tokenizer_training.corpus.columns import is_value
from tokenizer_training.corpus.formats.headers import Row, Top, is_blank
from tokenizer_training.corpus.formats.rows import SAMPLE_ROWS, find_layout, usual_width
from tokenizer_training.corpus.input_file import Document, InputFile

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# A noncharacter, for a table of one column, where commas are part of the text.
_NO_SEPARATOR = "\uffff"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quoted: bool = True
    spaced: bool = False
    """Whether a space follows each separator."""


@dataclass(frozen=True)
class _Record:
    line: int
    lines: list[str]
    cells: Row
    problem: str = ""


def read_csv(file: InputFile) -> Iterator[Document]:
    return _read(file, list(_SEPARATORS))


def read_tsv(file: InputFile) -> Iterator[Document]:
    return _read(file, sorted(_SEPARATORS, key=lambda separator: separator != "\t"))


def _read(file: InputFile, separators: list[str]) -> Iterator[Document]:
    csv.field_size_limit(limits.MAX_RECORD_CHARACTERS)
    dialect = _find_dialect(file, separators)
    sample = _sample(file, dialect)
    layout = (
        find_layout(sample, file.options, file.name) if not all(map(is_blank, sample)) else None
    )
    if layout:
        separated = _SEPARATORS.get(dialect.separator)
        file.note(f"{f'separated by {separated}, ' if separated else ''}{layout}")

    def rows() -> Iterator[tuple[int, Row]]:
        for record in _records(_lines(file), dialect):
            if record.problem.startswith("field larger"):
                where = f"{file.name}: the cell that begins in line {record.line}"
                raise limits.record_too_long(where, "Look there for a quote that is not closed.")
            if record.problem:
                file.bad_record(record.line, "has a quote that is not closed where its cell ends")
            else:
                yield record.line, record.cells

    if layout is None:
        yield from ("" for _ in rows())
        return
    index, width = layout.column.number - 1, layout.width
    expected = f"{'the header has' if layout.has_header else 'the other rows have'} {width}"
    for line, cells in layout.data(rows()):
        if len(cells) == width or (len(cells) > width and is_blank(cells[width:])):
            yield cells[index]
        elif is_blank(cells):
            yield ""
        else:
            advice = "; text that holds the separator needs quotes" if len(cells) > width else ""
            file.bad_record(
                line, f"has {len(cells)} cell{'s' * (len(cells) > 1)} where {expected}{advice}"
            )


def _lines(file: InputFile) -> Iterator[str]:
    lines = file.lines()
    first = next(lines, "")
    yield "\n" if _EXCEL_HINT.fullmatch(first) else first
    yield from lines


def _records(lines: Iterable[str], dialect: _Dialect) -> Iterator[_Record]:
    """After a bad quote, reading goes on at the next line, so that one record is lost at most."""
    source, again = iter(lines), deque[str]()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(source, ""):
            taken.append(line)
            yield line

    number = 1
    while True:
        reader = csv.reader(
            feed(),
            delimiter=dialect.separator,
            quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
            skipinitialspace=dialect.spaced,
            strict=True,
        )
        try:
            for cells in reader:
                yield _Record(number, taken, cells)
                number += len(taken)
                taken = []
        except csv.Error as error:
            yield _Record(number, taken[:1], [], str(error))
            again.extendleft(reversed(taken[1:]))
            number += 1
            taken = []
        else:
            return


def _sample(file: InputFile, dialect: _Dialect) -> list[Row]:
    rows: list[Row] = []
    size = 0
    records = dropwhile(
        lambda r: not r.problem and is_blank(r.cells), _records(_lines(file), dialect)
    )
    for record in islice(records, SAMPLE_ROWS):
        rows.append(record.cells)
        if (size := size + sum(map(len, record.lines))) > 2_000_000 and len(rows) > 20:
            break
    return rows


def _find_dialect(file: InputFile, separators: list[str]) -> _Dialect:
    if hint := _EXCEL_HINT.fullmatch(next(file.lines(), "")):
        return _Dialect(hint[1])
    tabs = _Dialect("\t", quoted=_tabs_are_quoted(file))
    dialects = [tabs if separator == "\t" else _Dialect(separator) for separator in separators]
    # Text is full of commas, so of two equally regular readings the rarer separator is right.
    fits = {dialect: _fit(file, dialect) for dialect in dialects}
    best = max(dialects, key=lambda dialect: (fits[dialect], dialect.separator != ","))
    if fits[best] < (False, 0.5) or (separators[0] == "\t" and not fits[best][0] and best != tabs):
        return _Dialect(_NO_SEPARATOR, quoted=tabs.quoted or _is_one_quoted_column(file))
    top = Top(_sample(file, best))
    header = top.named_header(file.options)
    rows = [row for row in top.rows[header or 0 :] if len(row) > 1]
    if best != tabs and all(
        cell.startswith(" ") for row in rows[: None if header is None else 1] for cell in row[1:]
    ):
        if header is None and _reads_as_sentences(rows):
            return _Dialect(_NO_SEPARATOR, quoted=_is_one_quoted_column(file))
        return replace(best, spaced=True)
    return best


def _fit(file: InputFile, dialect: _Dialect) -> tuple[bool, float]:
    """Whether a separator reveals a known header, and the share of rows of the usual width."""
    top = Top(_sample(file, dialect))
    header, rows = top.named_header(file.options), top.rows
    if header is not None:
        width, rows = len(rows[header]), rows[header:]
    else:
        width = usual_width(rows) if rows else 0
        rows = list(dropwhile(lambda row: len(row) == 1, rows[:5])) + rows[5:]
    if width < 2 or not rows:
        return False, 0.0
    return header is not None, sum(len(row) == width for row in rows) / len(rows)


def _reads_as_sentences(rows: list[Row]) -> bool:
    """Of rows with a space after every separator: without numbers or names, that is punctuation."""
    has_numbers = any(all(is_value(row[end]) for row in rows[1:] or rows) for end in (0, -1))
    return not has_numbers and Top(rows).guessed_header(is_certain=False) is None


def _from_first_quote(file: InputFile, separator: str) -> list[_Record]:
    lines = dropwhile(lambda line: '"' not in line, _lines(file))
    return list(islice(_records(lines, _Dialect(separator)), SAMPLE_ROWS))


def _is_one_quoted_column(file: InputFile) -> bool:
    """A list typed by hand may begin a line with a quotation; a CSV writer doubles its quotes."""
    records = _from_first_quote(file, _NO_SEPARATOR)
    whole = sum(not record.problem and record.lines[0].startswith('"') for record in records)
    return whole >= sum(bool(record.problem) for record in records) and file.suffix not in (
        ".tsv",
        ".tab",
    )


def _tabs_are_quoted(file: InputFile) -> bool:
    """TSV has no quoting, but spreadsheets and CSV writers use theirs in it all the same."""
    records = _from_first_quote(file, "\t")
    faulty = [record for record in records if record.problem or _has_bare_quote(record)]
    if faulty:
        # Only a writer doubles quotes. Where one has been at work, a fault is damage, not text.
        doubled = [
            r for r in records if any('"' in cell for cell in r.cells) and not _has_bare_quote(r)
        ]
        return len(doubled) >= len(faulty)
    width = usual_width([record.cells for record in records]) if records else 0
    quoted = [record for record in records if '"' in record.lines[0]]
    if width > 1 and any(_is_two_stray_quotes(record, width) for record in quoted):
        return False
    needed_quotes = any(re.search('["\t\n,]', cell) for record in quoted for cell in record.cells)
    first_line = next((line for line in _lines(file) if line.strip()), "")
    always_quoted = len(quoted) == sum(not is_blank(record.cells) for record in records)
    return needed_quotes or (always_quoted and '"' in first_line)


def _is_two_stray_quotes(record: _Record, width: int) -> bool:
    """They can pass for one cell over several lines, but then each line is a row like the
    others."""
    rows = [line.rstrip("\n").split("\t") for line in record.lines]
    kinds = {(len(row), is_value(row[0]), bool(row[0].strip())) for row in rows}
    has_doubled_quote = any('"' in cell for cell in record.cells)
    return len(rows) > 1 and len(kinds) == 1 and len(rows[0]) == width and not has_doubled_quote


def _has_bare_quote(record: _Record) -> bool:
    """Whether a quote stands in a cell that was not itself written in quotes."""
    raw = "".join(record.lines)
    return any(
        '"' in cell and '"{}"'.format(cell.replace('"', '""')) not in raw for cell in record.cells
    )
