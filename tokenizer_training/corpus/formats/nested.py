"""This module finds the text in nested JSON and Arrow records, by a path of field names."""

from collections.abc import Iterator, Sequence

from tokenizer_training.corpus import columns
from tokenizer_training.corpus.columns import SAMPLE_ROWS, TEXT_COLUMN_NAMES, Column

FieldPath = tuple[str, ...]


class BadField(Exception):
    """This error says that a record has no usable text. Its message completes "line 3 ..."."""


def choose_path(records: Sequence[object], requested: Sequence[str], location: str) -> FieldPath:
    """Return the path to the text in sample records. It is empty if they are bare strings."""
    samples: dict[FieldPath, list[str]] = {}
    first_spellings: dict[str, FieldPath] = {}
    for record in records:
        leaves = list(_leaves(record, ()))
        record_paths = {path for path, _ in leaves}
        for path, text in leaves:
            # `Text` in one record and `text` in the next are one field, unless a record has both.
            spelling = first_spellings.setdefault(str(path).casefold(), path)
            texts = samples.setdefault(path if spelling in record_paths else spelling, [])
            if len(texts) < SAMPLE_ROWS:
                texts.append(text)
    if not (paths := [path for path in samples if path]):
        return ()
    top_level = {columns.normalize_name(path[0]) for path in paths if len(path) == 1}
    if len(records) == 1 and not requested and top_level.isdisjoint(TEXT_COLUMN_NAMES):
        # If one object wraps a list of records, its other fields only describe them.
        paths = [path for path in paths if len(path) > 1 and len(samples[path]) > 1] or paths
    # `turns.0.text` is offered only on request, since `turns.text` stands for every turn.
    for name in requested:
        path = tuple(name.split("."))
        if path not in samples and tuple(step for step in path if not step.isdecimal()) in paths:
            paths.append(path)
    fields = [Column(".".join(path), n, samples.get(path, [])) for n, path in enumerate(paths, 1)]
    return paths[columns.choose_column(fields, requested, location).number - 1]


def texts_at(record: object, path: FieldPath) -> list[str]:
    """Return the texts at `path`, through any lists: `a.b` in `{"a": [{"b": "x"}]}` is `["x"]`."""
    if isinstance(record, list):
        if path and path[0].isdecimal():
            return texts_at(next(iter(record[int(path[0]) :]), None), path[1:])
        return [text for item in record for text in texts_at(item, path)] or [""]
    if record is None:
        return [""]
    if not path:
        return [_as_text(record)]
    if not isinstance(record, dict):
        raise BadField(f"is not an object with the field {path[0]!r}")
    if path[0] in record:
        return texts_at(record[path[0]], path[1:])
    for key, value in record.items():  # Some exports vary a key's case from record to record.
        if key.casefold() == path[0].casefold():
            return texts_at(value, path[1:])
    raise BadField(f"has no field {path[0]!r}")


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        raise BadField("has an object where text should be")
    if isinstance(value, bool):
        return str(value).lower()
    try:
        text = value.decode() if isinstance(value, bytes) else str(value)
        if not text.isascii():
            text.encode()
    except UnicodeError:
        raise BadField("holds text that is not valid Unicode") from None
    return text


def _leaves(value: object, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*path, str(key)))
    elif isinstance(value, list):
        for item in value[:SAMPLE_ROWS] or [None]:
            yield from _leaves(item, path)
    elif isinstance(value, bytes):
        yield path, "" if b"\0" in value else value[:1000].decode(errors="ignore")
    else:
        yield path, "" if value is None else str(value)
