"""Finds a table's header row, below any title, from the table's first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from tokenizer_training.corpus.columns import USUAL_NAMES, estimate_words, is_value, plain_name
from tokenizer_training.corpus.options import ReadOptions

Row = Sequence[str]
_MAX_TITLE_ROWS = 20
# Words that mark a header even above columns that look just like them.
_HEADER_WORDS = {
    *USUAL_NAMES,
    *("id", "name", "label", "title", "content", "body", "message", "comment", "description"),
    *("sentence", "question", "answer", "review", "query", "category", "date", "word", "code"),
}


class Top:
    """The first rows that are not blank."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = [row for row in rows if not is_blank(row)]
        after_blank = [
            is_blank(above) for above, row in pairwise([["-"], *rows]) if not is_blank(row)
        ]
        gaps = [index for index, is_after in enumerate(after_blank) if is_after and index]
        # Blank rows all through a table set nothing apart.
        self._gaps = gaps if len(gaps) <= 4 and len(gaps) < len(self.rows) - 1 else []

    def named_header(self, options: ReadOptions) -> int | None:
        """The row that names the wanted column, if all that stands above it can be a title."""
        names = {*USUAL_NAMES, *(plain_name(name) for name in options.column if not name.isdigit())}
        for index, row in enumerate(self.rows[:_MAX_TITLE_ROWS]):
            if any(plain_name(cell) in names for cell in row) and self._may_be_header(index):
                return index
        return None

    def guessed_header(self, *, is_certain: bool) -> int | None:
        """`is_certain` says that there is one."""
        if list(self.rows[0]) == ["", *map(str, range(len(self.rows[0]) - 1))]:
            return 0  # pandas numbers the columns that have no names.
        usual = Counter(map(_filled, reversed(self.rows))).most_common(1)[0][0]
        top = self.rows[:_MAX_TITLE_ROWS]
        first = next(
            (i for i, row in enumerate(top) if _filled(row) >= max(min(2, usual), usual - 1)), 0
        )
        if not _has_header_word(top[first]):
            # What looked like the header may be a title with a separator in it, or `Owner, Ann`.
            set_apart = [
                i for i in self._gaps if first < i < len(top) and all(map(_is_terse, top[first:i]))
            ]
            below_title = (
                [first + 1] if any(map(_has_header_word, top[first + 1 : first + 2])) else []
            )
            for index in [*reversed(set_apart), *below_title]:
                if _filled(top[index]) >= usual - 1 and _is_header(
                    top[index], self.rows[index + 1 :]
                ):
                    return index
        return first if is_certain or _is_header(top[first], self.rows[first + 1 :]) else None

    def _may_be_header(self, index: int) -> bool:
        """A cell of data can say `text` too."""
        if index == 0:
            return True
        row, below = self.rows[index], self.rows[index + 1 :]
        if any(map(_is_number, row)) or _recurs(row, below):
            return False
        as_full = [above for above in self.rows[:index] if _filled(above) >= _filled(row)]
        if not as_full or (index in self._gaps and _is_terse(row)):
            return True
        is_all_names = _is_terse(row) and (
            len(row) == 1 or sum(_has_header_word([cell]) for cell in row) > 1
        )
        return len(as_full) == 1 and (is_all_names or _stands_above_values(row, below))


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is unlike those below it, in the way that names are unlike values."""
    if _recurs(row, below):
        return False
    if _has_header_word(row) and _is_terse(row):
        return True
    if any(map(_is_number, row)):
        return False
    return _stands_above_values(row, below) or (
        _is_terse(row) and any(_stands_out(cell, column) for cell, column in _columns(row, below))
    )


def _stands_out(cell: str, column: list[str]) -> bool:
    if len(column) >= 20 and len({*column}) <= len(column) / 5:
        return True  # A column of categories, of which this is none.
    if not any(" " in value for value in column) and {*cell} <= {*"".join(column)}:
        return False  # A short molecule above longer ones.
    return bool(column) and 2 * len(cell) < sorted(map(len, column))[len(column) // 2]


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each filled cell, with the filled cells under it."""
    return [
        (cell.strip(), [other[i].strip() for other in below if len(other) > i and other[i].strip()])
        for i, cell in enumerate(row)
        if cell.strip()
    ]


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """A header that is repeated whole, as in joined files, is still a header."""
    return any(
        cell in column for cell, column in _columns(row, [other for other in below if other != row])
    )


def _stands_above_values(row: Row, below: Sequence[Row]) -> bool:
    return any(
        column and not is_value(cell) and sum(map(is_value, column)) >= 0.9 * len(column)
        for cell, column in _columns(row, below)
    )


def _is_terse(row: Row) -> bool:
    return all(estimate_words(cell) <= 3 and not cell.endswith((*".!?。！？",)) for cell in row)


def _has_header_word(row: Row) -> bool:
    """As a cell, or as part of a name such as `canonical_smiles`."""
    return any(word in _HEADER_WORDS for cell in row for word in re.split("[_.]", plain_name(cell)))


def _is_number(cell: str) -> bool:
    return is_value(cell) and any(map(str.isdigit, cell))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)
