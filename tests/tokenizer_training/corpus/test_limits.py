import gzip
import io
import random
import subprocess
import sys
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import pyzstd

from tests.support.texts import book
from tests.tokenizer_training.corpus.test_round_trips import COMPRESSORS
from tokenizer_training.corpus.input_file import InputFile


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_truncated_archive(cli, write, suffix):
    compressed = COMPRESSORS[suffix](book(300).encode())
    assert "truncated" in cli("read", write(f"a.txt{suffix}", compressed[:-20])).error


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".xlsx"])
def test_damaged_binary_table(cli, write, suffix):
    file = io.BytesIO()
    pa.parquet.write_table(pa.table({"text": ["a"]}), file)
    assert "damaged" in cli("read", write(f"a{suffix}", file.getvalue()[:-9])).error


def test_decompression_ratio(cli, write, tmp_path):
    huge = b"a" * 40_000_000
    assert "decompression ratio" in cli("read", write("a.txt.gz", gzip.compress(huge))).error
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", huge)
    assert "decompression ratio" in cli("read", tmp_path / "a.xlsx").error


def workbook(path, cells, shared_text="one two", padding=0):
    """Write a workbook with `text` in A1, and one shared string in each of these cells."""
    openpyxl.Workbook().save(empty := io.BytesIO())
    cell = '<row><c r="{}" t="s"><v>{}</v></c></row>'
    rows = cell.format("A1", 0) + "".join(cell.format(name, 1) for name in cells)
    strings = f"<sst><si><t>text</t></si><si><t>{shared_text}</t></si></sst>"
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        parts = {name: source.read(name) for name in source.namelist()} | {
            "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
            "xl/sharedStrings.xml": strings,
            "xl/media/image1.png": random.Random(0).randbytes(padding),
        }
        for name, content in parts.items():
            file.writestr(name, content)
    return path


def test_a_sparse_workbook_with_a_repeated_string_is_read(cli, tmp_path):
    path = workbook(tmp_path / "a.xlsx", ["A2", "A3", "A900", "Z900"])
    assert cli("read", path).documents == ["one two"] * 3


def test_a_formatted_last_row_and_a_chart_are_no_far_cells(cli, tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["text"], ["one two", *range(9)]):
        sheet.append(row)
    sheet.row_dimensions[1_048_576].height = 30
    book.save(path := tmp_path / "a.xlsx")
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("xl/charts/chart1.xml", "<chart><v>1</v></chart>")
    assert cli("read", path).documents == ["one two"]


@pytest.mark.parametrize(("cell", "column"), [("Z1048576", "26"), ("XFD1048576", "16,384")])
def test_a_far_cell_is_named(cli, tmp_path, cell, column):
    message = cli("read", workbook(tmp_path / "a.xlsx", ["A2", cell])).error
    assert f"far from the others, in row 1,048,576 and column {column}," in message


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces ulimit -v.")
@pytest.mark.parametrize(
    ("padding", "cause"), [(0, "cells repeat long texts"), (4_000_000, "does not fit in memory")]
)
def test_a_repeated_string_is_refused_within_a_gigabyte(tmp_path, padding, cause):
    cells = [f"A{row}" for row in range(2, 20_000)]
    path = workbook(tmp_path / "a.xlsx", cells, "ab " * 10_000, padding)
    script = 'ulimit -v 1000000; OPENBLAS_NUM_THREADS=1 "$0" -m subwordlab read "$1"'
    outcome = subprocess.run(["sh", "-c", script, sys.executable, path], capture_output=True)
    assert outcome.returncode == 2 and cause in outcome.stderr.decode()


def test_zstd_with_the_largest_window(cli, write):
    compressor = pyzstd.ZstdCompressor({pyzstd.CParameter.windowLog: 31})
    compressed = compressor.compress(b"far apart") + compressor.flush()
    assert compressed[5] >> 3 == 31 - 10  # This byte of the frame declares its window.
    assert cli("read", write("a.txt.zst", compressed)).documents == ["far apart"]


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count), [text])


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("a.parquet", lambda: repeated("a " * 1_500_000, 1000)),
        ("a.parquet", lambda: repeated(book(1000), 20_000)),
        ("a.parquet", lambda: pa.ListArray.from_arrays([0, 5_000_000], repeated("a", 5_000_000))),
        ("a.parquet", lambda: pa.ListArray.from_arrays([0, 9000], repeated("a " * 500_000, 9000))),
        ("a.arrow", lambda: repeated("a " * 1_500_000, 1000)),
        ("a.arrow", lambda: pa.array(["a " * 20_000_000])),
    ],
)
def test_a_small_table_that_holds_huge_text(cli, tmp_path, name, column):
    table, path = pa.table({"text": column()}), tmp_path / name
    if name == "a.parquet":
        pa.parquet.write_table(table, path, compression="zstd", store_schema=False)
    else:
        pa.feather.write_feather(table, path, compression="zstd")
    assert "decompression ratio" in cli("read", path).error


def test_a_compressed_arrow_stream_is_checked_with_max_bytes_too(cli, tmp_path):
    table, options = pa.table({"text": ["a " * 20_000_000]}), pa.ipc.IpcWriteOptions()
    options.compression = "zstd"
    with pa.ipc.new_stream(str(tmp_path / "a.arrow"), table.schema, options=options) as file:
        file.write(table)
    assert "decompression ratio" in cli("read", tmp_path / "a.arrow", "--max-bytes", "1MB").error


def test_parquet_with_repeated_values_in_only_one_row_group(cli, tmp_path):
    texts = [*(f"Row {number}." for number in range(5000)), *[book(40)] * 5000]
    pa.parquet.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", row_group_size=5000)
    documents = cli("read", tmp_path / "a.parquet", "--max-bytes", "100kB").documents
    assert documents[:5001] == texts[:5001]


def test_nested_parquet_with_repeated_values_in_several_row_groups(cli, tmp_path):
    texts = [book(30, seed) for seed in range(40)] * 30
    table = pa.table({"turns": [[{"text": text}] for text in texts]})
    pa.parquet.write_table(table, tmp_path / "a.parquet", row_group_size=500)
    assert cli("read", tmp_path / "a.parquet").documents == texts


def test_a_cell_past_the_limit_is_refused_before_it_is_held(cli, write, monkeypatch):
    monkeypatch.setattr(InputFile, "MAX_RECORD_CHARACTERS", 30_000_000)
    cell = ('say ""hi"" ' * 9 + "\n") * 320_000
    path = write("a.csv", f'id,text\n1,short\n2,"{cell}"\n3,short\n')
    tracemalloc.start()
    outcome, (_, peak_bytes) = cli("read", path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "the cell that begins in line 3 is longer than the limit" in outcome.error
    assert peak_bytes < len(cell)


@pytest.mark.parametrize("cell", ["x" * 2000, b"x" * 2000], ids=["string", "binary"])
def test_a_parquet_cell_past_the_limit(cli, tmp_path, monkeypatch, cell):
    monkeypatch.setattr(InputFile, "MAX_RECORD_CHARACTERS", 1000)
    pa.parquet.write_table(pa.table({"text": [cell]}), tmp_path / "a.parquet")
    assert "limit for one record" in cli("read", tmp_path / "a.parquet").error


def test_long_cells_within_the_limit_are_read(cli, write, monkeypatch):
    monkeypatch.setattr(InputFile, "MAX_RECORD_CHARACTERS", 1000)
    cell = 'say "hi"\n' * 70
    quoted = cell.replace('"', '""')
    assert cli("read", write("a.csv", "id,text\n" + f'1,"{quoted}"\n' * 9)).documents == [cell] * 9


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_depth(cli, write, name):
    def nested(depth):
        return write(name, '{"text": "fine", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}")

    assert cli("read", nested(100)).documents == ["fine"]
    for depth in (101, 100_000):
        assert "100 levels" in cli("read", nested(depth)).error


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"text": "' + "x" * 2000 + '"}'),
        ("a.json", "[\n" + '"x",\n' * 500 + '"x"]'),
        ("a.csv", 'id,text\n1,"' + "x\n" * 2000),
    ],
)
def test_record_size(cli, write, monkeypatch, name, content):
    monkeypatch.setattr(InputFile, "MAX_RECORD_CHARACTERS", 1000)
    assert "limit for one record, 1,000" in cli("read", write(name, content)).error


@pytest.mark.parametrize(("name", "start"), [("a.txt", ""), ("a.fasta", ">name\n")])
def test_streamed_formats_have_no_record_limit(cli, write, monkeypatch, name, start):
    monkeypatch.setattr(InputFile, "MAX_RECORD_CHARACTERS", 1000)
    assert cli("read", write(name, start + "ACGT" * 800_000)).documents == ["ACGT" * 800_000]
