import gzip
import os
import random
import zipfile

import datasets
import pytest

import subwordlab
from tests.support.commands import in_new_process
from tests.support.texts import book, sentences
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.progress import Step

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + random.Random(0).randbytes(300)


def test_folder_is_read_whole_and_says_what_it_skipped(cli, write, tmp_path):
    for name in ("test.txt", "a/train.py", "a/b/z.c", ".env", ".git/config"):
        write(f"code/{name}", name)
    write("code/a/__init__.py", "")
    write("code/a/package.json", '{"name": "x", "main": "y"}')
    write("code/logo.png", PNG)
    (tmp_path / "code/a/loop").symlink_to(tmp_path / "code")
    outcome = cli("read", tmp_path / "code")
    assert outcome.documents == ["a/b/z.c", '{"name": "x", "main": "y"}', "a/train.py", "test.txt"]
    assert ".env and .git: skipped (hidden)" in outcome.err
    assert "logo.png: skipped (binary)" in outcome.err


def test_glob(cli, write, tmp_path):
    for name in ("b.txt", "deep/a.txt", "c.md"):
        write(name, name)
    assert cli("read", tmp_path / "**/*.txt").documents == ["b.txt", "deep/a.txt"]
    assert "none matches" in cli("read", tmp_path / "*.csv").error


def test_glob_takes_an_existing_folder_as_it_is_and_extensions_in_any_case(cli, write, tmp_path):
    for name in ("data[1]/a.txt", "data[1]/b.TXT", "data1/a.txt"):
        write(name, name)
    assert cli("read", tmp_path / "data[1]/*.txt").documents == ["data[1]/a.txt", "data[1]/b.TXT"]


def test_records_beside_a_script_are_still_records(cli, write, tmp_path):
    write("set/data.json", '[{"text": "one"}]')
    write("set/get.py", "pass")
    assert cli("read", tmp_path / "set").documents == ["one", "pass"]


def test_existing_path_means_itself_and_a_label_names_a_domain(cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("year=2024.txt", "the odd name")
    write("2024.txt", "its neighbour")
    assert cli("read", "year=2024.txt").documents == ["the odd name"]
    domains = cli("stats", "mine=2024.txt", "2024.txt", "--json").json["domains"]
    assert [domain["name"] for domain in domains] == ["mine", "2024.txt"]


def test_domains_of_one_name_are_told_apart(write):
    result = subwordlab.stats(write("a/t.txt", "one"), write("b/t.txt", "two"))
    assert [domain.name for domain in result.domains] == ["a/t.txt", "b/t.txt"]


def test_mistyped_path_suggests_the_real_one(cli, write, tmp_path):
    write("reviews.csv", "text\nfine\n")
    assert "Did you mean" in cli("read", tmp_path / "reveiws.csv").error


def test_stdin_may_be_compressed_and_may_be_the_output_of_read():
    piped = gzip.compress('{"text": "one é"}\n{"text": "two"}\n'.encode())
    assert in_new_process("read", "-", stdin=piped).documents == ["one é", "two"]


def test_save_to_disk_folder_without_its_caches(cli, tmp_path):
    parts = {"train": ["NA", "007"], "test": ["last"]}
    splits = {name: datasets.Dataset.from_dict({"text": texts}) for name, texts in parts.items()}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "saved")
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"text": "changed"})
    assert cli("read", tmp_path / "saved").documents == ["NA", "007", "last"]


def test_lists_and_data_sets_are_corpora():
    data_set = datasets.Dataset.from_dict({"n": [1, 2, 3], "body": ["a", "b", "c"]}).select([2, 0])
    assert list(subwordlab.read(["x", "", "y"], data_set)["text"]) == ["x", "y", "c", "a"]
    with pytest.raises(subwordlab.UserError, match="item 2 is int"):
        subwordlab.read(["x", 5])


def test_max_bytes_keeps_records_whole_and_cuts_a_long_document(cli, write):
    lines = sentences(50)
    path = write("a.txt", "\n".join(lines))
    kept = cli("read", path, "--format", "lines", "--max-bytes", "1kB").documents
    assert kept == lines[: len(kept)]
    assert sum(map(len, kept)) <= 1000 < sum(map(len, lines[: len(kept) + 1]))
    assert cli("read", write("b.txt", "你" * 9000), "--max-bytes", "10000").documents == [
        "你" * 3333
    ]
    assert "--max-bytes" in cli("read", path, "--max-bytes", "lots").error


def test_stored_copy_is_reused_until_the_content_changes(write, tmp_path, monkeypatch):
    def read(path):
        events = []
        (corpus,) = read_corpora([path], progress=events.append)
        return any(isinstance(event, Step) for event in events), next(corpus.chunks(None)).text

    text = book(100, seed=71)
    path = write("kept.txt", text)
    assert read(path) == (True, text)
    monkeypatch.chdir(tmp_path)
    assert read("kept.txt") == (False, text)
    before = path.stat()
    path.write_text(text.swapcase())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read(path) == (True, text.swapcase())


@pytest.mark.parametrize(
    ("name", "content"), [("a.png", PNG), ("a.txt", PNG), ("a.pdf", b"%PDF-1.4\n1 0 obj")]
)
def test_binary_file_is_named_as_such(cli, write, name, content):
    assert f"{name} is a binary file" in cli("read", write(name, content)).error


def test_zip_archive_says_to_unpack_it(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "text")
    assert "Unpack" in cli("read", tmp_path / "a.zip").error
