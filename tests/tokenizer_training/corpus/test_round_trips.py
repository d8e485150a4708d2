"""Random documents, written in each format, encoding and line end, are read back unchanged."""

import bz2
import csv
import gzip
import io
import json
import lzma

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subwordlab import ReadOptions, read
from tests.support.texts import INPUTS

REPERTOIRES = {
    "utf-8": "é你😀\u2028\x85\ufffd",
    "utf-8-sig": "é你😀",
    "utf-16": "é你😀",
    "utf-16-be": "é你😀",
    "cp1252": "éü€“",
    "cp1251": "жЯ№",
    "gbk": "你好，",
    "big5": "許功蓋",  # Their second byte is a backslash.
    "shift_jis": "表ソあ",
}
COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def documents(path, reading=None):
    return read(path, reading=reading)["text"]


def cells(extra, line_ends="\n"):
    parts = [
        *"ab ,;|\t\"'\\",
        *line_ends,
        *extra,
        "NA",
        "null",
        "007",
        "1e5",
        "text",
        "<|endoftext|>",
    ]
    return st.lists(st.sampled_from(parts), min_size=1, max_size=8).map("".join).filter(str.strip)


def table(separator):
    def write(texts):
        file = io.StringIO()
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows(
            [("id", "text"), *enumerate(texts)]
        )
        return file.getvalue()

    return write


WRITERS = {
    "comma.csv": table(","),
    "semicolon.CSV": table(";"),
    "bar.csv": table("|"),
    "tab.tsv": table("\t"),
    "list.json": lambda texts: json.dumps(
        [{"text": t} for t in texts], ensure_ascii=False, indent=1
    ),
    "rows.jsonl": lambda texts: "".join(
        json.dumps({"text": t}, ensure_ascii=False) + "\n" for t in texts
    ),
    "lines.log": lambda texts: "\n".join(texts),
    "whole.md": lambda texts: texts[0],
}


def saved(write, data, name, content, encoding):
    line_end = data.draw(st.sampled_from(["\n", "\r\n", "\r"]))
    suffix = data.draw(st.sampled_from(list(COMPRESSORS)))
    return write(
        name + suffix, COMPRESSORS[suffix](content.replace("\n", line_end).encode(encoding))
    )


@pytest.mark.parametrize("name", WRITERS)
@given(data=st.data(), encoding=st.sampled_from(list(REPERTOIRES)))
def test_text_formats(write, name, data, encoding):
    is_lines = name == "lines.log"
    cell = cells(REPERTOIRES[encoding], "" if is_lines else "\n")
    texts = data.draw(st.lists(cell, min_size=1, max_size=1 if name == "whole.md" else 8))
    path = saved(write, data, name, WRITERS[name](texts), encoding)
    # A few random characters are too little to detect a legacy encoding by.
    named = None if encoding in ("utf-8", "utf-8-sig", "utf-16") else encoding
    reading = ReadOptions(encoding=named, format="lines" if is_lines else None, separator="none")
    assert list(documents(path, reading=reading)) == texts


@pytest.mark.parametrize("suffix", [".fasta", ".fastq", ".smi"])
@given(
    data=st.data(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    texts=st.lists(st.text("ACGTNacgt", min_size=1, max_size=40), min_size=1, max_size=6),
)
def test_sequence_formats(write, suffix, data, encoding, texts):
    def record(text):
        wrapped = "\n".join(text[i : i + 7] for i in range(0, len(text), 7))
        return {
            ".fasta": f">a name\n{wrapped}\n",
            ".fastq": f"@name\n{text}\n+\n{'@' * len(text)}\n",
            ".smi": f"{text} a name\n",
        }[suffix]

    path = saved(write, data, f"sequences{suffix}", "".join(map(record, texts)), encoding)
    assert list(documents(path)) == texts


NEW_FORMATS = [
    *("two.a3m", "one.gbk", "two.conllu", "wiki_00", "stories.txt", "chat-parts.jsonl"),
    *("commas.tsv", "single-quotes.csv", "unnamed-columns.csv"),
]


@pytest.mark.parametrize("name", NEW_FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_known_inputs_when_saved_again(write, name, encoding):
    content, expected = (INPUTS / name).read_text(), list(documents(INPUTS / name))
    for saved_again in (content.replace("\n", end) for end in ("\r\n", "\r")):
        assert list(documents(write(name, saved_again.encode(encoding)))) == expected
        assert list(documents(write(name, saved_again.rstrip().encode(encoding)))) == expected


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".xlsx"])
@given(texts=st.lists(cells("é你😀"), min_size=1, max_size=8))
def test_binary_formats(tmp_path, suffix, texts):
    path = tmp_path / f"table{suffix}"
    if suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in [("id", "text"), *enumerate(texts)]:
            workbook.active.append(row)
        workbook.save(path)
    else:
        save = pa.parquet.write_table if suffix == ".parquet" else pa.feather.write_feather
        save(pa.table({"id": range(len(texts)), "text": texts}), path)
    assert list(documents(path)) == texts
