"""Find a table's title rows, header and text column, from its first rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

from tokenizer_training.corpus import columns
from tokenizer_training.corpus.chat import CHAT_FIELDS, TurnFilter, parse_chat
from tokenizer_training.corpus.columns import Column, NoTextColumn, is_non_text, normalize_name
from tokenizer_training.corpus.conversations import (
    ConversationOptions,
    find_instruction_fields,
    join_instruction,
)
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.formatting import pluralize

Row = Sequence[str]
_MAX_TITLE_ROWS = 20
# These words mark a header even above columns that look just like them.
_HEADER_WORDS = {
    *columns.TEXT_COLUMN_NAMES,
    *("id", "name", "label", "title", "content", "body", "message", "comment", "description"),
    *("sentence", "question", "answer", "review", "query", "category", "date", "word", "code"),
    *("messages", "conversations"),
}


@dataclass(frozen=True)
class Layout:
    """The row at which a table's data begins, and the columns that hold the text."""

    title_rows: int
    """Blank rows are not counted."""
    has_header: bool
    is_header_guessed: bool
    width: int
    """The number of cells that a row must have. Empty cells may follow them."""
    header_width: int
    """The number of cells in the header, with any unnamed ones at its end."""
    text_columns: Sequence[Column]
    role_column: Column | None
    chat_columns: Sequence[Column]
    """The columns that belong to a chat in a text column, such as its system prompt."""
    is_joined: bool

    def __str__(self) -> str:
        parts = [columns.describe_columns("column", [*map(str, self.text_columns)])]
        if self.title_rows:
            parts.append(f"{pluralize(self.title_rows, 'row')} of title left out")
        if self.is_header_guessed and self.has_header:
            parts.append("with a header (--header no reads it as text)")
        elif self.is_header_guessed:
            parts.append("no header (--header yes leaves out the first row)")
        return ", ".join(parts)

    def texts(self, row: Row, turns: TurnFilter) -> list[str]:
        """Return the documents of a row that has the full width, unless --role leaves it out."""
        if self.role_column and not turns.keeps(row[self.role_column.number - 1]):
            return []
        if len(self.text_columns) > 1 and not self.is_joined:
            return [join_instruction((c.name, row[c.number - 1]) for c in self.text_columns)]
        texts = list[str]()
        for column in self.text_columns:
            if chat := parse_chat(cell := row[column.number - 1]):
                fields = {other.name: row[other.number - 1] for other in self.chat_columns}
                texts += map(str, turns.chat_texts(chat, fields))
            else:
                texts.append(cell)
        return [columns.join_cells(texts)] if self.is_joined else texts

    def data_rows(self, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
        """Return the numbered rows that follow the title and the header."""
        remaining = iter(rows)
        filled = (row for _, row in remaining if not is_blank(row))
        above = [*islice(filled, self.title_rows + self.has_header)]
        if not (self.has_header and above and _count_filled(above[-1]) > 1):
            return remaining
        return (item for item in remaining if item[1] != above[-1])  # Joined files repeat it.


class TableHead:
    """The first rows of a table. Its `rows` leave out the blank ones."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = [row for row in rows if not is_blank(row)]
        self._is_whole_table = len(rows) < columns.SAMPLE_ROWS
        rows_above = [above for above, row in pairwise([["-"], *rows]) if not is_blank(row)]
        after_gap = [index for index, above in enumerate(rows_above) if index and is_blank(above)]
        # Blank rows all through a table do not set a title apart.
        self._after_gap = after_gap if len(after_gap) <= min(4, len(self.rows) - 2) else []

    def find_layout(self, options: ReadOptions, location: str) -> Layout:
        """Return the table's layout, or raise `NoTextColumn` if its text column is not clear."""
        rows = self.rows
        header_index = None if options.header == "no" else self.named_header(options)
        is_named = header_index is not None
        if not is_named and options.header != "no":
            header_index = self.guess_header(must_exist=options.header == "yes")
        if header_index is None:
            names = [""] * usual_width(rows)
            title_rows = len([*takewhile(lambda row: len(row) == 1 < len(names), rows[:3])])
            body = rows[title_rows:]
            width = min(len(names), max(map(_trimmed_width, rows)))
        else:
            title_rows, names = header_index, list(rows[header_index])
            body = rows[header_index + 1 :]
            if not body and not is_named and not options.requested_columns and self._is_whole_table:
                raise NoTextColumn(f"{location} holds no text: it has a header, but no rows.")
            # A last column without a name counts only if most rows use it. Otherwise it holds what
            # has spilled from the odd row.
            median_width = sorted(map(_trimmed_width, body))[(len(body) - 1) // 2] if body else 0
            width = max(_trimmed_width(names), min(median_width, len(names)))
        candidates = [
            Column(name.strip(), index + 1, [row[index] for row in body if len(row) > index])
            for index, name in enumerate(names[:width])
        ]
        text_columns = columns.choose_columns(candidates, options, location)
        return Layout(
            title_rows=title_rows,
            has_header=header_index is not None,
            is_header_guessed=not is_named and not options.header,
            width=width,
            header_width=0 if header_index is None else len(names),
            text_columns=text_columns,
            role_column=next((c for c in candidates if normalize_name(c.name) == "role"), None),
            chat_columns=[c for c in candidates if c.name in CHAT_FIELDS and c not in text_columns],
            is_joined=bool(options.join) and not isinstance(options, ConversationOptions),
        )

    def named_header(self, options: ReadOptions) -> int | None:
        """Return the index of a row that names the text column, with only a title above it."""
        if isinstance(options, ConversationOptions) and find_instruction_fields(
            next(iter(self.rows), ())
        ):
            return 0
        requested = (normalize_name(n) for n in options.requested_columns if not n.isdigit())
        names = {*columns.TEXT_COLUMN_NAMES, *requested}
        for index, row in enumerate(self.rows[:_MAX_TITLE_ROWS]):
            if any(normalize_name(cell) in names for cell in row) and self._may_be_header(index):
                return index
        return None

    def guess_header(self, *, must_exist: bool) -> int | None:
        """Return the index of the row that looks most like a header, if any does."""
        if list(self.rows[0]) == ["", *map(str, range(len(self.rows[0]) - 1))]:
            return 0  # pandas numbers the columns that have no names.
        usual_count = Counter(map(_count_filled, reversed(self.rows))).most_common(1)[0][0]
        min_count = max(min(2, usual_count), usual_count - 1)
        top = self.rows[:_MAX_TITLE_ROWS]
        first = next((index for index, row in enumerate(top) if _count_filled(row) >= min_count), 0)
        if not _has_header_word(top[first]):
            # The first full row may be a title with a separator in it, such as `Owner, Ann`.
            later = [i for i in reversed(self._after_gap) if first < i < len(top)]
            later = [index for index in later if all(map(_is_terse, top[first:index]))]
            if first + 1 < len(top) and _has_header_word(top[first + 1]):
                later.append(first + 1)
            for index in later:
                if _count_filled(top[index]) >= usual_count - 1 and self._looks_like_header(index):
                    return index
        return first if must_exist or self._looks_like_header(first) else None

    def _may_be_header(self, index: int) -> bool:
        """Tell a header from a row of data that happens to have a cell such as `text`."""
        if index == 0:
            return True
        row, below = self.rows[index], self.rows[index + 1 :]
        if _has_number(row) or _recurs_below(row, below):
            return False
        as_full = sum(_count_filled(above) >= _count_filled(row) for above in self.rows[:index])
        if not as_full or (index in self._after_gap and _is_terse(row)):
            return True
        header_words = sum(_has_header_word([cell]) for cell in row)
        is_all_names = _is_terse(row) and (len(row) == 1 or header_words > 1)
        return as_full == 1 and (is_all_names or _is_above_non_text(row, below))

    def _looks_like_header(self, index: int) -> bool:
        """Return whether a row differs from those below it as names differ from values."""
        row, below = self.rows[index], self.rows[index + 1 :]
        if _recurs_below(row, below):
            return False
        if _has_header_word(row) and _is_terse(row):
            return True
        if _has_number(row):
            return False
        stands_out = any(_stands_out(cell, values) for cell, values in _values_below(row, below))
        return _is_above_non_text(row, below) or (_is_terse(row) and stands_out)


def is_blank(row: Row) -> bool:
    """Return whether the row has nothing but white space."""
    return not "".join(row).strip()


def usual_width(rows: Sequence[Row]) -> int:
    """Return the most common number of cells. A tie goes to later rows, as titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _stands_out(cell: str, values: list[str]) -> bool:
    if len(values) >= 20 and len({*values}) <= len(values) / 5:
        return True  # The values are categories, and the cell is none of them.
    if not any(" " in value for value in values) and {*cell} <= {*"".join(values)}:
        return False  # It may be a short molecule above longer ones.
    return bool(values) and 2 * len(cell) < sorted(map(len, values))[len(values) // 2]


def _values_below(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Pair each filled cell of `row` with the filled cells under it."""
    return [
        (cell.strip(), [other[i].strip() for other in below if len(other) > i and other[i].strip()])
        for i, cell in enumerate(row)
        if cell.strip()
    ]


def _recurs_below(row: Row, below: Sequence[Row]) -> bool:
    # A header that is repeated whole, as in concatenated files, is still a header.
    other_rows = [other for other in below if other != row]
    return any(cell in values for cell, values in _values_below(row, other_rows))


def _is_above_non_text(row: Row, below: Sequence[Row]) -> bool:
    return any(
        values and not is_non_text(cell) and sum(map(is_non_text, values)) >= 0.9 * len(values)
        for cell, values in _values_below(row, below)
    )


def _is_terse(row: Row) -> bool:
    return all(columns.estimate_words(c) <= 3 and not c.endswith((*".!?。！？",)) for c in row)


def _has_header_word(row: Row) -> bool:
    """Return whether a cell is a usual column name, or has one as in `canonical_smiles`."""
    return any(_HEADER_WORDS & {*re.split("[_.]", normalize_name(cell))} for cell in row)


def _has_number(row: Row) -> bool:
    return any(is_non_text(cell) and any(map(str.isdigit, cell)) for cell in row)


def _count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _trimmed_width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)
