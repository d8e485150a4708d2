"""Which column of a table, or which field of a record, holds the text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import regex

from tokenizer_training.errors import UserError

USUAL_NAMES = ("text", "smiles", "sequence")
_LABEL_NAMES = ("label", "category", "class", "intent", "id")
# A word of a spaced script, or about one word's worth of a script that has no spaces.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"{_UNSPACED}{{1,2}}|(?<!\S)\W?\p{{L}}\S*")
_VALUE = regex.compile(r"[^\p{L}]*|[-+\d.,]+e[-+]?\d+|[-\d]+t[\d:.+-]+z?|true|false", regex.I)


class NoTextColumn(UserError):
    pass


@dataclass(frozen=True)
class Column:
    name: str
    """Empty where the table has no header."""
    number: int
    sample: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return repr(self.name) if self.name else str(self.number)

    @property
    def has_letters(self) -> bool:
        return not all(map(is_value, self.sample))

    @property
    def is_labels(self) -> bool:
        return plain_name(self.name) in _LABEL_NAMES or len({*self.sample}) < len(self.sample) / 10

    @property
    def is_prose(self) -> bool:
        cells = [cell for cell in self.sample if cell.strip()]
        return bool(cells) and sum(map(estimate_words, cells)) / len(cells) >= 2.5


def is_value(cell: str) -> bool:
    """A number, a date, a truth value or nothing at all."""
    return bool(_VALUE.fullmatch(cell.strip()))


def estimate_words(cell: str) -> int:
    return len(_WORD.findall(cell[:200]))


def plain_name(name: str) -> str:
    return name.strip().casefold()


def choose_column(columns: Sequence[Column], wanted: Sequence[str], where: str) -> Column:
    if wanted:
        return _requested(columns, wanted, where)
    lettered = [column for column in columns if column.has_letters]
    prose = [column for column in lettered if column.is_prose]
    candidates = _usually_named(columns, prose) or prose
    if not candidates:
        # Short answers or molecules, perhaps, unless they are labels beside a text that is missing.
        named = [c for c in lettered if any(name in plain_name(c.name) for name in USUAL_NAMES)]
        has_empty = any(column.name and not "".join(column.sample).strip() for column in columns)
        likely = named or [column for column in lettered if not has_empty and not column.is_labels]
        candidates = likely if len(likely) == 1 else list(columns)
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise NoTextColumn(f"{where} has no column of text.")
    raise NoTextColumn(
        f"{where}: the text could be in column {_offered(candidates)}. Choose one with --column."
    )


def _usually_named(columns: Sequence[Column], prose: list[Column]) -> list[Column]:
    # A column called `sequence` may just number the rows.
    named = [
        column
        for column in columns
        if (last := plain_name(column.name.rpartition(".")[2])) in USUAL_NAMES
        and (last != "sequence" or column.has_letters)
    ]
    if outermost := [column for column in named if "." not in column.name]:
        return outermost
    # `user.language.text` is no match for prose elsewhere in the record.
    return [column for column in named if column in prose] or (named and named + prose)


def _requested(columns: Sequence[Column], wanted: Sequence[str], where: str) -> Column:
    for name in wanted:
        found = (
            [column for column in columns if column.name == name]
            or [column for column in columns if plain_name(column.name) == plain_name(name)]
            or [column for column in columns if str(column.number) == name]
        )
        if len(found) > 1:
            numbers = " or ".join(str(column.number) for column in found)
            raise UserError(f"{where} has several columns {name!r}. Give --column {numbers}.")
        if found:
            return found[0]
    raise NoTextColumn(
        f"{where} has no column {' or '.join(map(repr, wanted))}. "
        f"--column can be {_offered(columns) or 'nothing here'}."
    )


def _offered(columns: Iterable[Column]) -> str:
    names = [
        str(column) if column.name else f"{column} ({next(iter(column.sample), '')[:20]!r})"
        for column in columns
    ]
    if len(names) > 30:
        names[30:] = [f"{len(names) - 30} more"]
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
