"""Documents as JSON, written as they come, so that a long one is never held whole."""

import json
from collections.abc import Iterable, Iterator

from pipelines.results import SCHEMA_VERSION
from pipelines.writing.text import UNSAFE
from tokenizer_training.corpus.corpus import Stretch

_ENCODER = json.JSONEncoder(ensure_ascii=False)


def as_json(stretches: Iterable[Stretch], *, is_one_document: bool) -> Iterator[bytes]:
    """One `{"text": ...}` a line, in UTF-8 whatever the locale."""
    before = b'{"schema_version": %d, "documents": [\n' % SCHEMA_VERSION if is_one_document else b""
    for stretch in stretches:
        if not stretch.continues:
            yield before + b'{"text": "'
            before = b'"},\n' if is_one_document else b'"}\n'
        yield _escaped(stretch.text).encode()
    yield b'"}\n]}\n' if is_one_document else b'"}\n'


def _escaped(text: str) -> str:
    """Also what JSON allows as it is, but could drive a terminal or pass for a line end."""
    inside = _ENCODER.encode(text)[1:-1]
    if inside.isprintable():
        return inside
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", inside)
