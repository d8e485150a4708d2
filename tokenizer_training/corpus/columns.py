"""Choose the column of a table, or the field of a record, that holds the text."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import regex

from tokenizer_training.corpus.chat import CHAT_FIELDS, parse_chat
from tokenizer_training.corpus.conversations import ConversationOptions, find_instruction_fields
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_all

TEXT_COLUMN_NAMES = ("text", "smiles", "sequence")
SAMPLE_ROWS = 300
"""How many rows or records are inspected to find the text."""
_MAX_JOINED, _CHAT_SAMPLE = 6, 10
_LABEL_COLUMN_NAMES = ("label", "category", "class", "intent", "id")
_CONTEXT_COLUMN_NAMES = (*TEXT_COLUMN_NAMES, "choices", "choices.text", "options", "history")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# A word of a spaced script, or about one word's worth of a script that has no spaces.
_WORD = regex.compile(rf"{_UNSPACED}{{1,2}}|(?<!\S)\W?\p{{L}}\S*")
_NON_TEXT = regex.compile(r"[^\p{L}]*|[-+\d.,]+e[-+]?\d+|[-\d]+t[\d:.+-]+z?|true|false", regex.I)


class NoTextColumn(UserError):
    """The error for a text column that is missing or ambiguous."""


@dataclass(frozen=True)
class Column:
    """A column's name (empty without a header), its number from 1, and its first cells."""

    name: str
    number: int
    sample: list[str]
    has_turns: bool = False
    """Whether it is the content of the turns of a chat."""

    def __str__(self) -> str:
        return repr(self.name) if self.name else str(self.number)


def is_non_text(cell: str) -> bool:
    """Return whether the cell is empty, or is a number, a date or a boolean."""
    return bool(_NON_TEXT.fullmatch(cell.strip()))


def estimate_words(cell: str) -> int:
    """Return roughly how many words the start of the cell has, in any script."""
    return len(_WORD.findall(cell[:200]))


def normalize_name(name: str) -> str:
    """Return a column name without case or surrounding spaces, for comparing."""
    return name.strip().casefold()


def choose_columns(columns: Sequence[Column], options: ReadOptions, location: str) -> list[Column]:
    """Return the columns that the options name, or else the only one that looks like the text.

    Without --join, there are several only for an instruction record.
    """
    if options.join:
        return [_find_requested(columns, [name], "--join", location) for name in options.join]
    if options.column:
        return [_find_requested(columns, options.column, "--column", location)]
    chats = [c for c in columns if c.has_turns or any(map(parse_chat, c.sample[:_CHAT_SAMPLE]))]
    if isinstance(options, ConversationOptions):
        if len(chats) == 1:
            return chats
        if not chats and (fields := _instruction_columns(columns)):
            return fields
    if chats:  # Its system prompt and tools are part of a chat, and no rivals to it.
        columns = [c for c in columns if c in chats or c.name.split(".")[0] not in CHAT_FIELDS]
    textual = [column for column in columns if not all(map(is_non_text, column.sample))]
    prose = [column for column in textual if column in chats or _is_prose(column)]
    candidates = _named_as_text(columns, textual, prose) or prose
    if not candidates:
        # The text may be short answers or molecules. Beside an empty column, it may be missing.
        named = [c for c in textual if any(n in normalize_name(c.name) for n in TEXT_COLUMN_NAMES)]
        has_empty = any(column.name and not "".join(column.sample).strip() for column in columns)
        likely = named or [column for column in textual if not has_empty and not _is_labels(column)]
        candidates = likely if len(likely) == 1 else list(columns)
    if len(candidates) == 1:
        return candidates
    if not candidates:
        raise NoTextColumn(f"{location} has no column of text.")
    joined = shlex.quote(",".join(c.name or str(c.number) for c in candidates[:_MAX_JOINED]))
    raise NoTextColumn(
        f"{location}: the text could be in column {_list_choices(candidates)}. Choose one with "
        f"--column, or make one document of several with --join {joined}."
    )


def join_cells(cells: Iterable[str]) -> str:
    """Return the cells as one document, with an empty line between those that hold text."""
    return "\n\n".join(cell for cell in cells if cell.strip())


def describe_columns(noun: str, names: Sequence[str]) -> str:
    """Name the chosen columns for a note, as in "fields 'a' and 'b', joined"."""
    return f"{noun} {names[0]}" if len(names) == 1 else f"{noun}s {join_all(names, 'and')}, joined"


def _instruction_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the fields of an instruction record, unless another may be needed to understand it."""
    fields = [columns[i] for i in find_instruction_fields([column.name for column in columns])]
    for other in (column for column in columns if fields and column not in fields):
        # Alpaca's `text` only repeats the fields.
        pairs = zip(fields[-1].sample[:_CHAT_SAMPLE], other.sample, strict=False)
        is_repeat = all(answer.strip() in cell and cell for answer, cell in pairs)
        is_named = normalize_name(other.name) in _CONTEXT_COLUMN_NAMES and any(other.sample)
        if not is_repeat and (is_named or (_is_prose(other) and not _is_labels(other))):
            return []
    return fields


def _is_prose(column: Column) -> bool:
    cells = [cell for cell in column.sample if cell.strip()]
    return bool(cells) and sum(map(estimate_words, cells)) / len(cells) >= 2.5


def _is_labels(column: Column) -> bool:
    has_few_values = len({*column.sample}) < len(column.sample) / 10
    return has_few_values or normalize_name(column.name) in _LABEL_COLUMN_NAMES


def _named_as_text(
    columns: Sequence[Column], textual: list[Column], prose: list[Column]
) -> list[Column]:
    named = [
        column
        for column in columns
        if (last_part := normalize_name(column.name.rpartition(".")[2])) in TEXT_COLUMN_NAMES
        and (last_part != "sequence" or column in textual)  # It may just number the rows.
    ]
    if top_level := [column for column in named if "." not in column.name]:
        return top_level
    # A nested field such as `user.language.text` does not outrank prose elsewhere in the record.
    return [column for column in named if column in prose] or (named + prose if named else [])


def _find_requested(
    columns: Sequence[Column], requested: Sequence[str], flag: str, location: str
) -> Column:
    for name in requested:
        matches = (
            [column for column in columns if column.name == name]
            or [column for column in columns if normalize_name(column.name) == normalize_name(name)]
            or [column for column in columns if str(column.number) == name]
        )
        if len(matches) > 1:
            numbers = " or ".join(str(column.number) for column in matches)
            raise UserError(f"{location} has several columns {name!r}. Give {flag} {numbers}.")
        if matches:
            return matches[0]
    raise NoTextColumn(
        f"{location} has no column {' or '.join(map(repr, requested))}. "
        f"{flag} can be {_list_choices(columns) or 'nothing here'}."
    )


def _list_choices(columns: Iterable[Column]) -> str:
    names = [str(c) if c.name else f"{c} ({next(iter(c.sample), '')[:20]!r})" for c in columns]
    if len(names) > 30:
        names[30:] = [f"{len(names) - 30} more"]
    return join_all(names, "or")
