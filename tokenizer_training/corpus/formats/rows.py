"""What CSV, TSV and spreadsheets share: a title, a header or neither, and then rows of cells."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from tokenizer_training.corpus.columns import Column, NoTextColumn, choose_column
from tokenizer_training.corpus.formats.headers import Row, Top, is_blank
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.formatting import pluralize

SAMPLE_ROWS = 300


@dataclass(frozen=True)
class Layout:
    titles: int
    """Blank rows are not counted."""
    has_header: bool
    is_guess: bool
    """Whether `has_header` is."""
    width: int
    """The cells that a row must have. Empty ones may follow."""
    column: Column

    def __str__(self) -> str:
        parts = [f"column {self.column}"]
        if self.titles:
            parts.append(f"{pluralize(self.titles, 'row')} of title left out")
        if self.is_guess and self.has_header:
            parts.append("with a header (--header no reads it as text)")
        elif self.is_guess:
            parts.append("no header (--header yes leaves out the first row)")
        return ", ".join(parts)

    def data(self, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
        """The numbered rows below the header."""
        remaining = iter(rows)
        for _ in range(self.titles + self.has_header):
            next((row for _, row in remaining if not is_blank(row)), None)
        return remaining


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the last, as titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def find_layout(first_rows: Sequence[Row], options: ReadOptions, where: str) -> Layout:
    top = Top(first_rows)
    rows = top.rows
    header = named = None if options.header == "no" else top.named_header(options)
    if named is None and options.header != "no":
        header = top.guessed_header(is_certain=options.header == "yes")
    if header is None:
        names = [""] * usual_width(rows)
        titles = len([*takewhile(lambda row: len(row) == 1 < len(names), rows[:3])])
        body = rows[titles:]
        width = min(len(names), max(map(_trimmed_width, rows)))
    else:
        titles, names, body = header, list(rows[header]), rows[header + 1 :]
        if not body and named is None and not options.column and len(first_rows) < SAMPLE_ROWS:
            raise NoTextColumn(f"{where} holds no text: it has a header, but no rows.")
        # A last column without a name counts only if most rows use it. Otherwise it would hide
        # the odd row whose text an unquoted separator has cut.
        used = sorted(map(_trimmed_width, body))[(len(body) - 1) // 2] if body else 0
        width = max(_trimmed_width(names), min(used, len(names)))
    columns = [
        Column(name.strip(), i + 1, [row[i] for row in body if len(row) > i])
        for i, name in enumerate(names[:width])
    ]
    column = choose_column(columns, options.column, where)
    return Layout(titles, header is not None, named is None and not options.header, width, column)


def _trimmed_width(row: Row) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0)
