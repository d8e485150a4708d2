"""What CSV, TSV and spreadsheets share: a title, a header or neither, and then rows of cells."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tokenizer_training.corpus.columns import (
    USUAL_NAMES,
    Column,
    choose_column,
    count_words,
    is_value,
    plain_name,
)
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.wording import counted

Row = Sequence[str]
SAMPLE_ROWS = 300
_MOST_TITLE_ROWS = 15
# Names that mark a header even above columns that look just like them.
_HEADER_WORDS = {
    *("id", "name", "label", "title", "content", "body", "message", "comment", "description"),
    *("sentence", "question", "answer", "review", "query", "category", "date", "word", "code"),
}


@dataclass(frozen=True)
class Layout:
    """Counts rows that are not blank."""

    titles: int
    has_header: bool
    width: int
    """The cells that a row must have. Empty ones may follow."""
    column: Column

    def __str__(self) -> str:
        parts = [f"column {self.column}"]
        if self.titles:
            parts.append(f"{counted(self.titles, 'row')} above the header left out")
        if not self.has_header:
            parts.append("no header (say --header yes if the first row is one)")
        return ", ".join(parts)

    def data(self, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
        """The numbered rows below the header."""
        remaining = iter(rows)
        for _ in range(self.titles + self.has_header):
            next((row for _, row in remaining if not is_blank(row)), None)
        return remaining


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the last, as titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def named_header(rows: Sequence[Row], options: ReadOptions) -> int | None:
    """The row that names the wanted column, if all that stands above it can be a title."""
    names = {plain_name(name) for name in options.column if not name.isdigit()}
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        found = [i for i, cell in enumerate(row) if plain_name(cell) in {*names, *USUAL_NAMES}]
        if not found:
            continue
        if index == 0:
            return index
        as_full = [above for above in rows[:index] if _filled(above) >= _filled(row)]
        is_data = any(map(_is_number, row)) or any(
            list(below[found[0] : found[0] + 1]) == [row[found[0]]] for below in rows[index + 1 :]
        )
        is_data = is_data or any(count_words(cell) > 4 and cell[-1] in ".!" for cell in row)
        has_header_above = any(map(_has_header_word, as_full)) and not _has_header_word(row)
        return None if is_data or len(as_full) > 2 or has_header_above else index
    return None


def find_layout(rows: Sequence[Row], options: ReadOptions, where: str) -> Layout:
    """From a table's first rows, blank ones left out."""
    header = None if options.header == "no" else _header_row(rows, options)
    if header is None:
        names, body = [""] * usual_width(rows), rows
        width = min(len(names), max(map(_trimmed_width, rows)))
    else:
        names, body = list(rows[header]), rows[header + 1 :]
        # A last column without a name counts only if most rows use it. Otherwise it would hide
        # the odd row whose text an unquoted separator has cut.
        used = sorted(map(_trimmed_width, body))[(len(body) - 1) // 2] if body else 0
        width = max(_trimmed_width(names), min(used, len(names)))
    columns = [
        Column(name.strip(), i + 1, [row[i] for row in body if len(row) > i])
        for i, name in enumerate(names[:width])
    ]
    column = choose_column(columns, options.column, where)
    return Layout(header or 0, header is not None, width, column)


def _header_row(rows: Sequence[Row], options: ReadOptions) -> int | None:
    if (index := named_header(rows, options)) is not None:
        return index
    filled = Counter(map(_filled, reversed(rows))).most_common(1)[0][0]
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if _filled(row) < min(2, filled) or (_filled(row) < filled - 1 and index + 1 < len(rows)):
            continue
        if options.header == "yes" or _is_header(row, rows[index + 1 :]):
            return index
        # Only a title that happens to hold a separator is followed by a row of known names.
        if index + 1 < len(rows) and _has_header_word(rows[index + 1]):
            return index + 1 if _is_header(rows[index + 1], rows[index + 2 :]) else None
        return None
    return 0 if options.header == "yes" else None


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is unlike those below it, in the way that names are unlike values."""
    cells = [(i, cell.strip()) for i, cell in enumerate(row) if cell.strip()]
    columns = {i: [r[i].strip() for r in below if len(r) > i and r[i].strip()] for i, _ in cells}
    if any(cell in columns[i] or len(cell) > 200 for i, cell in cells):
        return False
    if _has_header_word(row):
        return True
    if any(_is_number(cell) for _, cell in cells):
        return False
    for column in columns.values():
        if column and sum(map(is_value, column)) >= 0.9 * len(column):
            return True
    is_terse = all(count_words(cell) <= 2 and cell[-1] not in ".!?。！？" for _, cell in cells)
    return is_terse and any(
        columns[i] and 2 * len(cell) < sorted(map(len, columns[i]))[len(columns[i]) // 2]
        for i, cell in cells
    )


def _has_header_word(row: Row) -> bool:
    return any(plain_name(cell) in _HEADER_WORDS for cell in row)


def _is_number(cell: str) -> bool:
    return is_value(cell) and any(map(str.isdigit, cell))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _trimmed_width(row: Row) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)
