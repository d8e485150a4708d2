"""JSON and JSON Lines. A number keeps the digits that it was written with."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from tokenizer_training.corpus import limits
from tokenizer_training.corpus.formats.headers import is_blank
from tokenizer_training.corpus.formats.nested import BadField, choose_path, texts_at
from tokenizer_training.corpus.formats.rows import SAMPLE_ROWS, find_layout
from tokenizer_training.corpus.input_file import Document, InputFile
from tokenizer_training.errors import UserError

# Python writes a missing value as NaN, which is no more text than null is.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def read_json_lines(file: InputFile) -> Iterator[Document]:
    if next((line for line in file.lines() if not line.isspace()), "").strip() == "[":
        return read_json(file)
    sample = []
    size = 0
    for number, line in islice(enumerate(file.lines(), 1), SAMPLE_ROWS):
        with suppress(ValueError):
            sample.append(_parse(line, f"{file.name}: line {number}"))
        if (size := size + len(line)) > 10_000_000:
            break

    def records() -> Iterator[tuple[int, object]]:
        for number, line in enumerate(file.lines(), 1):
            try:
                yield (
                    number,
                    None if line.isspace() else _parse(line, f"{file.name}: line {number}"),
                )
            except json.JSONDecodeError as error:
                file.bad_record(number, f"is not JSON ({_fault(error)})")

    if len(sample) == 1 and isinstance(sample[0], list) and not _has_a_value_on_each_line(file):
        return read_json(file)
    return _texts(file, sample, records(), "line")


def read_json(file: InputFile) -> Iterator[Document]:
    if _has_a_value_on_each_line(file):
        return read_json_lines(file)
    with file.text() as text:
        content = text.read(limits.MAX_RECORD_CHARACTERS + 1)
    if len(content) > limits.MAX_RECORD_CHARACTERS:
        raise limits.record_too_long(file.name, "Save it as JSON Lines, which can be of any size.")
    try:
        records = _records_of(_parse(content, file.name) if content.strip() else [])
    except json.JSONDecodeError as error:
        raise UserError(
            f"{file.name}: line {error.lineno} is not JSON ({_fault(error)}). "
            "Mend it, or add --format text to read the file as it stands."
        ) from None
    return _texts(file, records[:SAMPLE_ROWS], enumerate(records, 1), "record")


def _texts(
    file: InputFile, sample: list[Any], records: Iterable[tuple[int, object]], unit: str
) -> Iterator[str]:
    if sample and all(
        isinstance(r, list) and not any(isinstance(c, dict | list) for c in r) for r in sample
    ):
        yield from _table_texts(file, sample, records, unit)
        return
    path = choose_path(sample, file.options.column, file.name)
    if path:
        file.note(f"field {'.'.join(path)!r}")
    for number, record in records:
        try:
            yield from texts_at(record, path)
        except BadField as problem:
            file.bad_record(number, str(problem), unit)


def _table_texts(
    file: InputFile, sample: list[Any], records: Iterable[tuple[int, Any]], unit: str
) -> Iterator[str]:
    """Records that are lists of values are the rows of a table."""

    def cells(record: Any) -> list[str]:
        return (
            ["" if cell is None else str(cell) for cell in record]
            if isinstance(record, list)
            else []
        )

    if all(is_blank(cells(record)) for record in sample):
        return
    layout = find_layout([*map(cells, sample)], file.options, file.name)
    file.note(str(layout))
    for number, row in layout.data((number, cells(record)) for number, record in records):
        if len(row) >= layout.width or is_blank(row):
            yield "".join(row[layout.column.number - 1 : layout.column.number])
        else:
            file.bad_record(
                number, f"has {len(row)} values where the others have {layout.width}", unit
            )


def _records_of(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    columns = list(value.values()) if isinstance(value, dict) else []
    if not columns or not all(isinstance(column, dict) and column for column in columns):
        return [value]
    # pandas saves {column: {row: cell}} by default, and {row: {column: cell}} on request.
    if all(key.isdigit() for key in value):
        return columns
    if all(key.isdigit() for column in columns for key in column):
        return [{name: column.get(row) for name, column in value.items()} for row in columns[0]]
    return [value]


def _has_a_value_on_each_line(file: InputFile) -> bool:
    """`datasets` and many other tools save JSON Lines under the name .json."""
    lines = list(islice((line for line in file.lines() if not line.isspace()), 2))
    try:
        return len(lines) == 2 and _parse(lines[0], f"{file.name}: line 1") is not None
    except ValueError:
        return False


def _parse(text: str, where: str) -> Any:
    try:
        value = _DECODER.decode(text)
        brackets = text.count("{") + text.count("[")
        if brackets <= limits.MAX_JSON_DEPTH or not _is_too_deep(value):
            return value
    except RecursionError:
        pass
    raise UserError(
        f"{where} is nested deeper than the limit for JSON, {limits.MAX_JSON_DEPTH} levels. "
        "Save the text in flatter records."
    )


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            x for item in containers for x in (item.values() if isinstance(item, dict) else item)
        ]
    return True


def _fault(error: json.JSONDecodeError) -> str:
    return (
        f"{error.msg.removesuffix(' at').removesuffix(' starting').lower()} at column {error.colno}"
    )
