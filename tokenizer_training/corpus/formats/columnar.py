"""Read tables that have typed columns: Parquet, Arrow, data sets and DataFrames."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from tokenizer_training.corpus.chat import CHAT_FIELDS, TURN_FIELDS
from tokenizer_training.corpus.columns import SAMPLE_ROWS
from tokenizer_training.corpus.compression import check_expansion
from tokenizer_training.corpus.formats.json_records import decode_json
from tokenizer_training.corpus.formats.nested import choose_paths, describe_paths, read_records
from tokenizer_training.corpus.input_file import InputFile, ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError

BATCH_ROWS = 1000
_MAX_SAMPLE_CHARACTERS = 10_000_000
_MAX_BATCH_BYTES, _MIN_ORDINARY_BATCH_ROWS, _MAX_ORDINARY_RATIO = 32_000_000, 32, 20
_POINTER_BYTES = 8
_MAX_SCANNED_BLOCKS, _BLOCK_BYTES = 16, 1 << 22  # A larger file may hold 13 GB in any case.
_ZSTD_MAGIC, _LZ4_MAGIC = 0xFD2FB528, 0x184D2204
_Shard = tuple[Iterable[Any], int] | None
"""Some batches of a table and the number of their first row, or None for all of it."""


def read_parquet(file: InputFile) -> Iterator[str]:
    """Yield the documents of a Parquet file."""
    import pyarrow.parquet

    with _explain_damage(file, "Parquet"), file.path.open("rb") as stream:
        check_size = _size_check(file, stream)
        metadata = pyarrow.parquet.read_metadata(stream)
        strings = _checked_string_chunks(metadata, check_size)

        def batches(groups: range) -> Iterator[Any]:
            for group in groups:
                # A value that is stored once stays so, however many rows repeat it.
                repeated = [c.path_in_schema for c in strings[group] if _is_mostly_dictionary(c)]
                # By default, a whole row group is loaded at once.
                options = {"buffer_size": _BLOCK_BYTES, "pre_buffer": False, "metadata": metadata}
                parquet = pyarrow.parquet.ParquetFile(stream, read_dictionary=repeated, **options)
                yield from parquet.iter_batches(_safe_batch_rows(strings[group]), [group])

        groups, start = range(metadata.num_row_groups), file.shard.start
        first_row = 1 + sum(metadata.row_group(group).num_rows for group in groups[:start])
        own = batches(groups[start : file.shard.end])
        shard = (own, first_row) if file.shard.count > 1 else None
        yield from _read_within_limits(file, batches(groups), check_size, shard)


def count_row_groups(file: InputFile) -> int:
    """Return the number of row groups in a Parquet file."""
    import pyarrow.parquet

    with _explain_damage(file, "Parquet"), file.path.open("rb") as stream:
        return int(pyarrow.parquet.read_metadata(stream).num_row_groups)


def read_arrow(file: InputFile) -> Iterator[str]:
    """Yield the documents of an Arrow file, in either the file or the stream layout."""
    with _explain_damage(file, "Arrow"), file.path.open("rb") as stream:
        check_size = _size_check(file, stream)
        _check_compressed_buffers(stream, check_size)  # Feather is compressed by default.
        if file.head.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(stream)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream)
        yield from _read_within_limits(file, batches, check_size)


def read_batches(
    batches: Iterable[Any], options: ReadOptions, name: str, notes: ReadNotes, shard: _Shard = None
) -> Iterator[str]:
    """Yield the documents of a table that comes as Arrow tables, record batches or DataFrames."""
    remaining, first_batches, sample = iter(batches), [], list[dict[str, object]]()
    for batch in remaining:
        first_batches.append(batch)
        if _extend_sample(sample, batch, name):
            break
    if not sample:
        return
    paths = choose_paths(sample, options, name)
    notes.add(name, describe_paths("column", paths))
    needed = {*CHAT_FIELDS, *TURN_FIELDS, *(path[0] for path in paths)}
    names = [name for name in sample[0] if name in needed]
    batches, first_row = shard or (chain(first_batches, remaining), 1)
    records = enumerate((row for batch in batches for row in _rows(batch, names)), first_row)

    def on_bad_record(number: int, problem: str) -> None:
        notes.bad_record(name, f"row {number} {problem}")

    yield from read_records(records, paths, options, notes.turns, on_bad_record)


def _extend_sample(sample: list[dict[str, object]], batch: Any, name: str) -> bool:
    """Add the batch's first rows to the sample, and return whether it is full."""
    names = _column_names(batch)
    if len({*names}) < len(names):
        raise UserError(f"{name} has several columns of one name. Rename them.")
    characters = len(str(sample))
    for row in _rows(_slice(batch, 0, SAMPLE_ROWS), names):
        sample.append(row)
        characters += len(str(row))
        if len(sample) == SAMPLE_ROWS or characters > _MAX_SAMPLE_CHARACTERS:
            return True
    return False


def _column_names(batch: Any) -> list[str]:
    return [*map(str, batch.columns if hasattr(batch, "iloc") else batch.column_names)]


def _slice(batch: Any, start: int, end: int) -> Any:
    # pandas 2 slices a DataFrame by its labels if those are floats.
    return getattr(batch, "iloc", batch)[start:end]


def _rows(batch: Any, names: Sequence[str]) -> Iterator[dict[str, object]]:
    positions = [*map(_column_names(batch).index, names)]
    for start in range(0, len(batch), BATCH_ROWS):
        rows = _slice(batch, start, start + BATCH_ROWS)
        if hasattr(rows, "iloc"):
            columns = [_series_values(rows.iloc[:, position]) for position in positions]
        else:
            columns = [_arrow_values(rows.column(position)) for position in positions]
        yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _series_values(series: Any) -> Iterable[object]:
    # Arrow would refuse a column that mixes strings with numbers, as a spreadsheet's often does.
    return [
        None if is_missing else value.tolist() if isinstance(value, np.ndarray) else value
        for value, is_missing in zip(series.tolist(), series.isna(), strict=True)
    ]


def _arrow_values(column: Any) -> Iterable[object]:
    if pa.types.is_temporal(column.type):  # Python cannot hold every time, and it is not text.
        return [None] * len(column)
    if "arrow.json" in str(column.type):
        return (_decode_json_fields(cell.as_py(), column.type) for cell in column)
    if "dictionary" in str(column.type) or "view" in str(column.type):
        return (cell.as_py() for cell in column)  # Every row may stand for one huge string.
    values: list[object] = column.to_pylist()
    return values


def _decode_json_fields(value: Any, kind: Any) -> object:
    """Decode what has Arrow's JSON type, which `datasets` gives to fields of mixed types."""
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_decode_json_fields(item, kind.value_type) for item in value]
    if isinstance(value, dict):
        return {field.name: _decode_json_fields(value[field.name], field.type) for field in kind}
    if isinstance(value, str) and isinstance(kind, pa.JsonType):
        with suppress(ValueError, UserError):
            return decode_json(value, "")
    return value


def _size_check(file: InputFile, stream: io.BufferedReader) -> Callable[[int], None]:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return partial(check_expansion, file.name, size, remedy="save its text as JSON Lines")


def _read_within_limits(
    file: InputFile, batches: Iterable[Any], check_size: Callable[[int], None], shard: _Shard = None
) -> Iterator[str]:
    """Check each batch before it becomes Python strings, and then the text that has been read."""

    def check_cell(characters: int) -> None:
        if characters > file.MAX_RECORD_CHARACTERS:
            raise file.too_long_error(": a cell", "Save its text as a plain text file.")

    def checked(batch: Any) -> Any:
        for lengths in chain.from_iterable(map(_string_lengths, batch.columns)):
            check_cell(pa.compute.max(lengths).as_py() or 0)
            check_size(pa.compute.sum(lengths).as_py() or 0)
        return batch

    characters, batches = 0, map(checked, batches)
    if shard:
        shard = map(checked, shard[0]), shard[1]
    for text in read_batches(batches, file.options, file.short_name, file.notes, shard):
        check_cell(len(text))  # A column of bytes has no length in characters until now.
        # If no shard passes its share of the limit, neither does the file.
        check_size(file.shard.count * (characters := characters + len(text)))
        yield text


def _string_lengths(array: Any) -> Iterator[Any]:
    """Yield an array of lengths for each field of strings within a column, however nested."""
    import pyarrow.compute

    if pa.types.is_dictionary(array.type):
        yield from (lengths.take(array.indices) for lengths in _string_lengths(array.dictionary))
    elif pa.types.is_struct(array.type):
        yield from chain.from_iterable(map(_string_lengths, array.flatten()))
    elif pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        yield from _string_lengths(array.flatten())
    elif pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        yield pyarrow.compute.utf8_length(array)


def _is_mostly_dictionary(chunk: Any) -> bool:
    if not chunk.has_dictionary_page:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    is_large = chunk.total_uncompressed_size * chunk.num_values > _MAX_BATCH_BYTES
    return bool(is_large and 2 * dictionary_bytes > chunk.total_compressed_size)


def _checked_string_chunks(metadata: Any, check_size: Callable[[int], None]) -> list[list[Any]]:
    """Check the sizes that a Parquet file declares, and return each row group's string columns."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [[*map(group.column, range(group.num_columns))] for group in groups]
    strings = [[c for c in group if c.physical_type == "BYTE_ARRAY"] for group in chunks]
    check_size(sum(chunk.total_uncompressed_size for chunk in chain(*chunks)))
    check_size(max((_POINTER_BYTES * chunk.num_values for chunk in chain(*strings)), default=0))
    return strings


def _safe_batch_rows(strings: Iterable[Any]) -> int:
    """Return how many rows to decode at once."""
    # Any row may be as large as its whole chunk, though in ordinary text none comes near that.
    rows = BATCH_ROWS
    for chunk in strings:
        size = max(1, chunk.total_uncompressed_size)
        is_ordinary = size < _MAX_ORDINARY_RATIO * chunk.total_compressed_size
        least = _MIN_ORDINARY_BATCH_ROWS if is_ordinary else 1
        rows = min(rows, max(_MAX_BATCH_BYTES // size, least))
    return rows


def _check_compressed_buffers(stream: io.BufferedReader, check_size: Callable[[int], None]) -> None:
    """Add up the sizes that precede an Arrow file's compressed buffers, which pyarrow hides."""
    total, previous = 0, np.zeros(1, "<u8")
    for block in islice(iter(partial(stream.read, _BLOCK_BYTES), b""), _MAX_SCANNED_BLOCKS):
        words = np.concatenate([previous, np.frombuffer(block, "<u8", len(block) // 8)])
        magic = words[1:].astype(np.uint32)
        sizes = words[:-1][(magic == _ZSTD_MAGIC) | (magic == _LZ4_MAGIC)]
        # Other data can hold the magic number by chance, but hardly after a plausible size.
        check_size(total := total + int(sizes[sizes < 1 << 40].sum()))
        previous = words[-1:]
    stream.seek(0)


@contextmanager
def _explain_damage(file: InputFile, format_name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, OverflowError, UnicodeDecodeError) as error:
        raise UserError(
            f"{file.name} is truncated, damaged or not {format_name} ({str(error).strip()}). "
            "Save it again, or name its format with --format."
        ) from None
