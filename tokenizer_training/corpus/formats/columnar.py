"""This module reads Arrow data: Parquet files, Arrow files and the batches of a `Dataset`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from tokenizer_training.corpus.columns import SAMPLE_ROWS
from tokenizer_training.corpus.formats.nested import BadField, FieldPath, choose_path, texts_at
from tokenizer_training.corpus.input_file import InputFile, ReadNotes
from tokenizer_training.errors import UserError

BATCH_ROWS = 1000


def read_parquet(file: InputFile) -> Iterator[str]:
    """Yield the documents of a Parquet file."""
    import pyarrow.parquet

    with _explain_damage(file, "Parquet"), file.path.open("rb") as stream:
        batches = pyarrow.parquet.ParquetFile(stream).iter_batches(BATCH_ROWS)
        yield from read_batches(batches, file.options.column, file.short_name, file.notes)


def read_arrow(file: InputFile) -> Iterator[str]:
    """Yield the documents of an Arrow file, in either the file or the stream layout."""
    with _explain_damage(file, "Arrow"), file.path.open("rb") as stream:
        if file.head.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(stream)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream)
        yield from read_batches(batches, file.options.column, file.short_name, file.notes)


def read_batches(
    batches: Iterable[Any], requested: Sequence[str], name: str, notes: ReadNotes
) -> Iterator[str]:
    """Yield the documents of Arrow tables or record batches. `requested` is --column."""
    path: FieldPath = ()
    row_number = 0
    for batch in batches:
        if batch.num_rows and not path:
            path = choose_path(_sample_records(batch, name), requested, name)
            notes.add(name, f"column {'.'.join(path)!r}")
        for start in range(0, batch.num_rows, BATCH_ROWS):
            for cell in batch.column(path[0]).slice(start, BATCH_ROWS).to_pylist():
                row_number += 1
                try:
                    yield from texts_at(cell, path[1:])
                except BadField as problem:
                    notes.bad_record(name, f"row {row_number} {problem}")


def _sample_records(batch: Any, name: str) -> list[dict[str, object]]:
    if len({*batch.schema.names}) < batch.num_columns:
        raise UserError(f"{name} has several columns of one name. Rename them, and save it again.")
    # Python cannot hold every time that Arrow can, and a time is not the text anyway.
    columns = [
        [None] * len(column) if pa.types.is_temporal(column.type) else column.to_pylist()
        for column in batch.slice(0, SAMPLE_ROWS).columns
    ]
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


@contextmanager
def _explain_damage(file: InputFile, format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, OverflowError, UnicodeDecodeError) as error:
        raise UserError(
            f"{file.name} is truncated, damaged or not {format_name} ({str(error).strip()}). "
            "Save it again, or name its format with --format."
        ) from None
