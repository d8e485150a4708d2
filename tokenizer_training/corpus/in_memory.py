"""This module reads a corpus that a Python program passes as an object."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from tokenizer_training.corpus.formats.columnar import BATCH_ROWS, read_batches
from tokenizer_training.corpus.formats.nested import BadField, texts_at
from tokenizer_training.corpus.input_file import ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError

_ACCEPTED = "A corpus is a path, a list of strings, a Dataset, a DataFrame or an Arrow table"
Reader = Callable[[ReadOptions, ReadNotes], Iterable[Iterable[str]]]


def is_table(corpus: object) -> bool:
    """Return whether the object is a `Dataset`, a DataFrame or an Arrow table."""
    if isinstance(corpus, type):
        return False
    is_arrow = hasattr(corpus, "__arrow_c_stream__") and hasattr(corpus, "schema")
    is_pandas = hasattr(corpus, "iloc") and hasattr(corpus, "itertuples")
    return is_arrow or is_pandas or hasattr(corpus, "with_format")


def find_reader(corpus: Any) -> tuple[str, str, Reader]:
    """Return the object's name as a domain, its name in messages, and a function that reads it."""
    if is_table(corpus):
        is_dataset = hasattr(corpus, "with_format")
        name, noun = ("dataset", "the data set") if is_dataset else ("table", "the table")
        return (
            name,
            noun,
            lambda options, notes: [read_batches(_batches(corpus), options, noun, notes)],
        )
    is_iterable = isinstance(corpus, Iterable) and getattr(corpus, "ndim", None) != 0
    if isinstance(corpus, bytes | bytearray | Mapping) or not is_iterable:
        raise UserError(f"{_ACCEPTED}, not {type(corpus).__name__}.")
    return "list", "the list", lambda options, notes: [_read_strings(corpus, options, notes)]


def _batches(table: Any) -> Iterable[Any]:
    if hasattr(table, "with_format"):
        batches: Iterable[Any] = table.with_format("arrow").iter(BATCH_ROWS)
    else:
        batches = [table] if hasattr(table, "iloc") else pa.RecordBatchReader.from_stream(table)
    return batches


def _read_strings(items: Any, options: ReadOptions, notes: ReadNotes) -> Iterator[str]:
    if hasattr(items, "isna"):
        items = (None if gap else item for item, gap in zip(items, items.isna(), strict=True))
    for number, item in enumerate(items, 1):
        text = item.as_py() if isinstance(item, pa.Scalar) else item
        if isinstance(text, float) and math.isnan(text):  # pandas writes a missing string so.
            text = None
        is_text = isinstance(text, str | None)
        if not is_text and number == 1 and not options.skip_bad_records:
            kind = f"{type(items).__name__} whose first item is {type(text).__name__}"
            raise UserError(f"{_ACCEPTED}, not a {kind}.")
        try:
            if not is_text:
                raise BadField(f"is {type(text).__name__}, not a string")
            yield from texts_at(text, (), notes.turns)
        except BadField as problem:
            notes.bad_record("The list", f"item {number} {problem}")
