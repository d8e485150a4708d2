import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest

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
