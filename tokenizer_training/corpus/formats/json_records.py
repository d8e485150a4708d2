"""Read JSON and JSON Lines. A number keeps the digits that it was written with."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse, islice
from typing import Any

from tokenizer_training.corpus.columns import SAMPLE_ROWS
from tokenizer_training.corpus.formats.nested import choose_paths, describe_paths, read_records
from tokenizer_training.corpus.formats.tables import TableHead, is_blank
from tokenizer_training.corpus.input_file import InputFile
from tokenizer_training.errors import UserError

MAX_JSON_DEPTH = 100
# Python writes a missing value as NaN, which is no more text than null is.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def read_json_lines(file: InputFile) -> Iterator[str]:
    """Return the documents of a JSON Lines file, or of a JSON array saved under that suffix."""
    if next(filterfalse(str.isspace, file.lines()), "").strip() == "[":
        return read_json(file)
    sample, characters = [], 0
    for number, line in islice(enumerate(file.lines(), 1), SAMPLE_ROWS):
        with suppress(ValueError):
            sample.append(decode_json(line, f"{file.name}: line {number}"))
        if (characters := characters + len(line)) > 10_000_000:
            break
    if len(sample) == 1 and isinstance(sample[0], list) and not is_json_lines(file):
        return read_json(file)
    return _record_texts(file, sample, _parse_lines(file), "line")


def read_json(file: InputFile, field: str | None = None) -> Iterator[str]:
    """Return the documents of a JSON file, or of the records in one `field` of its object."""
    if is_json_lines(file):  # Many tools save JSON Lines as `.json`.
        return read_json_lines(file)
    content = file.join_record(file.blocks(), "", "Save it as JSON Lines, which has no limit.")
    try:
        value: Any = decode_json(content, file.name) if content.strip() else []
    except json.JSONDecodeError as error:
        raise UserError(
            f"{file.name}: line {error.lineno} is not JSON ({_describe_error(error)}). "
            "Fix it, or add --format text to read the file as plain text."
        ) from None
    if field and not (isinstance(value, dict) and field in value):
        raise UserError(f"{file.name} has no field {field!r}, which its data set's card names.")
    records = _as_records(value[field] if field else value)
    return _record_texts(file, records[:SAMPLE_ROWS], enumerate(records, 1), "record")


def _parse_lines(file: InputFile) -> Iterator[tuple[int, object]]:
    start, end = file.shard.start, file.shard.end
    lines = islice(file.lines(offset=file.shard.offset), end and end - start)
    for number, line in enumerate(lines, start + 1):
        try:
            record = None if line.isspace() else decode_json(line, f"{file.name}: line {number}")
            yield number, record
        except json.JSONDecodeError as error:
            file.bad_record(number, f"is not JSON ({_describe_error(error)})")


def _record_texts(
    file: InputFile, sample: list[Any], records: Iterable[tuple[int, object]], unit: str
) -> Iterator[str]:
    if sample and all(isinstance(record, list) and not _containers(record) for record in sample):
        yield from _table_texts(file, sample, records, unit)
        return
    if any(paths := choose_paths(sample, file.options, file.name)):
        file.note(describe_paths("field", paths))
    on_bad_record = partial(file.bad_record, unit=unit)
    yield from read_records(records, paths, file.options, file.notes.turns, on_bad_record)


def _table_texts(
    file: InputFile, sample: list[Any], records: Iterable[tuple[int, object]], unit: str
) -> Iterator[str]:
    """Read records that are flat lists as the rows of a table."""
    head = TableHead([*map(_as_row, sample)])
    if not head.rows:
        return
    layout = head.find_layout(file.options, file.name)
    file.note(str(layout))
    for number, row in layout.data_rows((number, _as_row(record)) for number, record in records):
        if is_blank(row):
            yield ""
        elif len(row) >= layout.width:
            yield from layout.texts(row, file.notes.turns)
        else:
            problem = f"has {len(row)} values where the others have {layout.width}"
            file.bad_record(number, problem, unit)


def _as_row(record: object) -> list[str]:
    cells = record if isinstance(record, list) else []
    return ["" if cell is None else str(cell) for cell in cells]


def _as_records(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    columns = list(value.values()) if isinstance(value, dict) else []
    if columns and all(isinstance(column, dict) and column for column in columns):
        # pandas saves {column: {row: cell}} by default, and {row: {column: cell}} on request.
        if all(key.isdigit() for key in value):
            return columns
        if all(key.isdigit() for column in columns for key in column):
            return [{name: column.get(row) for name, column in value.items()} for row in columns[0]]
    return [value]


def is_json_lines(file: InputFile) -> bool:
    """Return whether the first of several lines is a whole JSON value."""
    lines = list(islice(filterfalse(str.isspace, file.lines()), 2))
    try:
        return len(lines) == 2 and decode_json(lines[0], f"{file.name}: line 1") is not None
    except ValueError:
        return False


def decode_json(text: str, location: str) -> Any:
    """Parse JSON within the limit on nesting. `location` names the text in an error."""
    try:
        value = _DECODER.decode(text)
        if text.count("{") + text.count("[") <= MAX_JSON_DEPTH or not _is_too_deep(value):
            return value
    except RecursionError:
        pass
    raise UserError(
        f"{location} is nested deeper than the limit for JSON, {MAX_JSON_DEPTH} levels. "
        "Save the text in flatter records."
    )


def _is_too_deep(value: Any) -> bool:
    level = _containers([value])
    for _ in range(MAX_JSON_DEPTH):
        level = [child for parent in level for child in _containers(parent)]
    return bool(level)


def _containers(parent: Any) -> list[Any]:
    """Return the objects and arrays that lie directly inside an object or array."""
    children = parent.values() if isinstance(parent, dict) else parent
    return [child for child in children if isinstance(child, dict | list)]


def _describe_error(error: json.JSONDecodeError) -> str:
    message = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"{message.lower()} at column {error.colno}"
