"""Find the text in nested JSON and Arrow records, by paths of field names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tokenizer_training.corpus import columns
from tokenizer_training.corpus.chat import (
    CHAT_FIELDS,
    Chat,
    TurnFilter,
    has_chat_role,
    is_chat,
    parse_chat,
    split_content,
    turn_keys,
)
from tokenizer_training.corpus.columns import SAMPLE_ROWS, TEXT_COLUMN_NAMES, Column
from tokenizer_training.corpus.conversations import Conversation, join_instruction
from tokenizer_training.corpus.options import ReadOptions

FieldPath = tuple[str, ...]


class BadField(Exception):
    """The error for a record without usable text. Its message completes "line 3 ..."."""


class _MissingField(BadField):
    pass


def choose_paths(records: Sequence[object], options: ReadOptions, location: str) -> list[FieldPath]:
    """Return the paths to the text in sample records. The path to a bare string is empty."""
    requested = options.requested_columns
    samples: dict[FieldPath, list[str]] = {}
    first_spellings: dict[str, FieldPath] = {}
    turn_paths, chat_paths = set(), set()
    for record in records:
        leaves = list(_leaves(record, (), with_turn_fields=bool(requested)))
        record_paths = {path for path, _, _ in leaves}
        for path, text, turn in leaves:
            # `Text` in one record and `text` in the next are one field, unless a record has both.
            spelling = first_spellings.setdefault(str(path).casefold(), path)
            texts = samples.setdefault(path if spelling in record_paths else spelling, [])
            if len(texts) < SAMPLE_ROWS:
                texts.append(text)
            if turn:
                turn_paths.add(path)
            if has_chat_role(turn):
                chat_paths.add(path)
    if not (paths := [path for path in samples if path]):
        return [()]
    top_level = {columns.normalize_name(path[0]) for path in paths if len(path) == 1}
    if options.role and not requested and turn_paths:
        paths = [path for path in paths if path in turn_paths]
    elif len(records) == 1 and not requested and top_level.isdisjoint(TEXT_COLUMN_NAMES):
        # If one object wraps a list of records, its other fields only describe them.
        paths = [path for path in paths if len(path) > 1 and len(samples[path]) > 1] or paths
    # `turns.0.text` is offered only on request, since `turns.text` stands for every turn.
    for name in requested:
        path = tuple(name.split("."))
        if path not in samples and tuple(step for step in path if not step.isdecimal()) in paths:
            paths.append(path)
    if not isinstance(records[0], list):  # Records that are turns themselves may be other data.
        chat_paths = {path for path in chat_paths if len(path) > 1}
    fields = [
        Column(".".join(path), number, samples.get(path, []), path in chat_paths)
        for number, path in enumerate(paths, 1)
    ]
    return [paths[field.number - 1] for field in columns.choose_columns(fields, options, location)]


def describe_paths(noun: str, paths: Sequence[FieldPath]) -> str:
    """Name the chosen fields for a note, as in "field 'text'"."""
    return columns.describe_columns(noun, [repr(".".join(path)) for path in paths])


def read_records(
    records: Iterable[tuple[int, object]],
    paths: Sequence[FieldPath],
    options: ReadOptions,
    turns: TurnFilter,
    on_bad_record: Callable[[int, str], None],
) -> Iterator[str]:
    """Yield the documents of numbered records. With --join, each record is one document."""
    for number, record in records:
        try:
            if options.join and not turns.joins_turns:
                yield columns.join_cells(text for _, text in _named_texts(record, paths, turns))
            elif len(paths) > 1:
                yield join_instruction(_named_texts(record, paths, turns))
            else:
                yield from texts_at(record, paths[0], turns)
        except BadField as problem:
            on_bad_record(number, str(problem))


def texts_at(record: object, path: FieldPath, turns: TurnFilter) -> list[str]:
    """Return the texts at `path`, through any lists: `a.b` in `{"a": [{"b": "x"}]}` is `["x"]`."""
    if isinstance(record, list):
        if turns.joins_turns and (chat := _chat_at(record, path)):
            return [*map(_as_text, turns.chat_texts(chat, {}))]
        if path and path[0].isdecimal():
            return texts_at(next(iter(record[int(path[0]) :]), None), path[1:], turns)
        return [text for item in record for text in texts_at(item, path, turns)] or [""]
    if record is None:
        return [""]
    if not path:
        return [_as_text(record)]
    if not isinstance(record, dict):
        raise BadField(f"is not an object with the field {path[0]!r}")
    keys = turn_keys(record)
    if keys and path in ((keys[1],), (keys[1], "text")):
        return [*map(_as_text, turns.texts(record))]
    role = record[keys[0]] if keys else record.get("role")
    if isinstance(role, str) and not turns.keeps(role):
        return []
    key = path[0]
    if key not in record:  # Some exports vary a key's case from record to record.
        key = next((other for other in record if other.casefold() == key.casefold()), key)
    if key not in record:
        if str(record.get("type")).endswith(("reasoning", "_call", "_call_output")):
            return [*map(_as_text, turns.texts(record))]  # It stands among turns.
        raise _MissingField(f"has no field {path[0]!r}")
    if chat := _chat_at(record[key], path[1:]):
        return [*map(_as_text, turns.chat_texts(chat, record))]
    return texts_at(record[key], path[1:], turns)


def _chat_at(value: object, path: FieldPath) -> Chat | None:
    """Return the chat that `value` is, if `path` leads to the text of all its turns."""
    if not isinstance(value, list):
        return None if path else parse_chat(value)
    keys = next(filter(None, map(turn_keys, value)), None)
    is_content = keys and path in ((keys[1],), (keys[1], "text"))
    return (value, {}) if is_content and is_chat(value) else None


def _named_texts(
    record: object, paths: Sequence[FieldPath], turns: TurnFilter
) -> list[tuple[str, str]]:
    """Return each field's name and text. A record may lack some, as many leave out an empty one."""
    texts, missing = [], []
    for path in paths:
        try:
            rest = record
            if isinstance(record, dict):  # A system prompt that is named is not read twice.
                named = {other[0] for other in paths if other != path} & {*CHAT_FIELDS}
                rest = {key: value for key, value in record.items() if key not in named}
            texts += [(".".join(path), text) for text in texts_at(rest, path, turns)]
        except _MissingField as problem:
            missing.append(problem)
    if len(missing) == len(paths):
        raise missing[0]
    return texts


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        raise BadField("has an object where text should be")
    if isinstance(value, bool):
        return str(value).lower()
    try:
        text = value.decode() if isinstance(value, bytes) else str(value)
        if not (
            whole := text + text.messages if isinstance(text, Conversation) else text
        ).isascii():
            whole.encode()
    except UnicodeError:
        raise BadField("holds text that is not valid Unicode") from None
    return text


def _leaves(
    value: Any, path: FieldPath, *, with_turn_fields: bool
) -> Iterator[tuple[FieldPath, str, object]]:
    """Yield the path and the text of each value, and the turn whose content it is, if any."""
    if isinstance(value, dict):
        content = keys[1] if (keys := turn_keys(value)) else None
        for key, item in value.items():
            is_content = key == content and not isinstance(item, dict)
            if is_content:
                yield from (((*path, key), str(text), value) for text in split_content(item)[0])
            # The names, arguments and image addresses in a chat do not compete with its text.
            is_in_turn = path and content and not isinstance(value.get(content), dict)
            if with_turn_fields or not (is_content or is_in_turn):
                yield from _leaves(item, (*path, str(key)), with_turn_fields=with_turn_fields)
    elif isinstance(value, list):
        items = value[:SAMPLE_ROWS] or [None]
        turns = [*filter(turn_keys, items)]
        for item in items if with_turn_fields else turns or items:
            yield from _leaves(item, path, with_turn_fields=with_turn_fields)
    elif isinstance(value, bytes):
        yield path, "" if b"\0" in value else value[:1000].decode(errors="ignore"), None
    else:
        turns = chat[0] if (chat := parse_chat(value)) else []
        yield path, "" if value is None else str(value), next(filter(has_chat_role, turns), None)
