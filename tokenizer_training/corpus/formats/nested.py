"""Records that nest, as in JSON and Arrow. A path leads to the text, through any lists."""

from collections.abc import Iterator, Sequence

from tokenizer_training.corpus.columns import USUAL_NAMES, Column, choose_column, plain_name

FieldPath = tuple[str, ...]


class BadField(Exception):
    """The message completes "line 3 ..."."""


def choose_path(sample: Sequence[object], wanted: Sequence[str], where: str) -> FieldPath:
    """Records that are bare strings have the empty path."""
    found: dict[FieldPath, list[str]] = {}
    spellings: dict[str, FieldPath] = {}
    for record in sample:
        leaves = list(_leaves(record, ()))
        own = {path for path, _ in leaves}
        for path, text in leaves:
            # `Text` in one record and `text` in the next are one field, unless a record has both.
            first = spellings.setdefault(str(path).casefold(), path)
            if len(texts := found.setdefault(path if first in own else first, [])) < 300:
                texts.append(text)
    if list(found) in ([], [()]):
        return ()
    paths = [path for path in found if path]
    if (
        len(sample) == 1
        and not wanted
        and not any(plain_name(p[0]) in USUAL_NAMES for p in paths if len(p) == 1)
    ):
        # One object around a list of records: its own fields only describe them.
        paths = [path for path in paths if len(path) > 1 and len(found[path]) > 1] or paths
    # `turns.0.text` is offered only when asked for: `turns.text` stands for all of them.
    for name in wanted:
        steps = tuple(name.split("."))
        if steps not in found and tuple(s for s in steps if not s.isdecimal()) in paths:
            paths.append(steps)
    columns = [Column(".".join(p), i + 1, found.get(p, [])) for i, p in enumerate(paths)]
    return paths[choose_column(columns, wanted, where).number - 1]


def texts_at(record: object, path: FieldPath) -> list[str]:
    """`texts_at({"a": [{"b": "x"}, {"b": "y"}]}, ("a", "b"))` is `["x", "y"]`."""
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
    if path[0] not in record:
        # Exports differ in letter case from one record to the next more often than one would hope.
        for key, value in record.items():
            if key.casefold() == path[0].casefold():
                return texts_at(value, path[1:])
        raise BadField(f"has no field {path[0]!r}")
    return texts_at(record[path[0]], path[1:])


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
        for item in value[:300] or [None]:
            yield from _leaves(item, path)
    elif isinstance(value, bytes):
        yield path, "" if b"\0" in value else value[:1000].decode(errors="ignore")
    else:
        yield path, "" if value is None else str(value)
