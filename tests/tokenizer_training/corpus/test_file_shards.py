"""A large file is read in shards, and gives exactly what it gives when it is read whole."""

import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.texts import HARD_STRINGS, book, letters, sentences
from tokenizer_training.corpus import (
    compression,
    file_shards,
    input_file,
    passages,
    sources,
    stored_shard,
    storing,
)
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.corpus.files import list_files
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.store import shards
from tokenizer_training.store.cache import evict

BLOCK, END = 8192, "<|endoftext|>"
BOOK, SENTENCES = book(700), sentences(2000)
RECORDS = "".join(json.dumps({"id": 1, "text": text}) + "\n" for text in SENTENCES)


@pytest.fixture(autouse=True)
def small_sizes(tmp_path, monkeypatch):
    """Shrink blocks, passages and shards, and keep the proportions between them."""
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "cache"))
    for module in (input_file, file_shards):
        monkeypatch.setattr(module, "BLOCK_SIZE", BLOCK)
    for module in (passages, stored_shard):
        monkeypatch.setattr(module, "PASSAGE_BYTES", 512)
    monkeypatch.setattr(passages, "_STREAMING_BYTES", 2 * BLOCK)
    monkeypatch.setattr(sources, "_SHARD_BYTES", BLOCK)
    monkeypatch.setattr(file_shards, "_MAX_SHARD_BYTES", 3 * BLOCK)


def read(path, **options):
    """Return all that a user can see of a corpus, or its error, and its number of shards."""
    try:
        (corpus,) = read_corpora([path], ReadOptions(**options))
    except UserError as error:
        return str(error), 0
    (stored,) = corpus.stored
    found = corpus.passage_texts(), corpus.index.tobytes(), stored.fingerprint, stored.cut
    return (*found, stored.notes.sentences()), len(stored.shards)


def read_both_ways(path, **options):
    """Check that shards change nothing, and return what `read` does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_shards, "_MAX_SHARD_BYTES", 10**9)
        whole, _ = read(path, **options)
    evict(0)
    divided, count = read(path, **options)
    assert divided == whole
    return divided, count


def parquet(rows, group_rows=100):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), row_group_size=group_rows)
    return file.getvalue()


def random_text(rng):
    def part():
        size, start = rng.choice([10, 300, 3000, 15_000, 40_000]), rng.randrange(len(BOOK))
        kinds = [
            BOOK[start : start + size],
            letters(rng.choice(["ACGT", "天下。😀é\u0301\n", "a \r\n\n\ufeff"]), size, start),
            rng.choice(["The same line.\n", " ", "\n", f"\n{END}"]) * (size // 40),
            rng.choice([f"\n{END}\n", f"\n{END}\n \n{END}\n", f"\n{' ' * 900}{END}\n", "\n\ufeff"]),
            rng.choice([text for text in HARD_STRINGS if END not in text]),
        ]
        return rng.choices(kinds, [3, 2, 1, 3, 1])[0]

    text = rng.choice(["", "\ufeff"]) + BOOK[:100] + "é — “ü” "
    while len(text) < 14 * BLOCK:
        text += part()
    return text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))


@pytest.mark.parametrize("seed", range(6))
def test_random_text(write, seed):
    rng, counts = random.Random(seed), []
    for _ in range(4):
        separator = rng.choice([END, END, "", "none", "---"])
        counts.append(read_both_ways(write("a.md", random_text(rng)), separator=separator)[1])
    assert max(counts) > 2


@pytest.mark.parametrize("seed", range(6))
def test_random_records(write, seed):
    rng = random.Random(seed)
    turns = [{"role": rng.choice(["user", "tool"]), "content": text} for text in SENTENCES]
    lines = [json.dumps({"chat": [turn]}, ensure_ascii=False) for turn in turns]
    odd = ["", "{broken", '{"other": 1}', '{"chat": []}', f"\ufeff{lines[0]}"]
    odd.append(json.dumps({"chat": [{"role": "user", "content": BOOK[:20_000] + "天"}]}))
    for line in rng.choices(odd, k=12):
        lines.insert(rng.randrange(300 * seed + 2, len(lines)), line)
    path = write(rng.choice(["a.jsonl", "a.json", "a.txt"]), rng.choice(["\n", "\r\n"]).join(lines))
    assert (
        read_both_ways(path, skip_bad_records=True, role=["user"], column=["chat.content"])[1] > 2
    )


@pytest.mark.parametrize(
    "text",
    [BOOK, letters("ACGT", 120_000), letters("天下大势。", 120_000), f"\n{END}\n".join(SENTENCES)],
    ids=["book", "DNA", "Chinese", "separators"],
)
def test_text_is_divided_with_or_without_line_ends(write, text):
    assert read_both_ways(write("a.txt", text))[1] > 2


@pytest.mark.parametrize(
    "text",
    [
        "The same line again.\n" * 6000,
        BOOK[:999] + "N" * 120_000,
        f"a\n{END}\n{' ' * 100_000}{BOOK[:30_000]}",
    ],
    ids=["line", "letter", "spaces"],
)
def test_text_whose_seams_differ_is_read_whole_and_only_once(write, monkeypatch, text):
    expected = read_both_ways(path := write("a.txt", text))
    monkeypatch.setattr(storing, "write_shard", None)
    assert read(path) == expected == (expected[0], 1)


@pytest.mark.parametrize("separator", [END, "---"])
@pytest.mark.parametrize("late", ["", " {} ", "\n{}\n"])
@pytest.mark.parametrize("early", ["", " {} "])
def test_the_note_on_the_separator_is_about_the_whole_file(write, separator, early, late):
    text = (early + BOOK[:80_000] + late + BOOK[80_000:]).format(separator, separator)
    assert read_both_ways(write("a.txt", text), separator=separator)[1] > 2


@pytest.mark.parametrize("line", [f"\n{END} or not\n", f"\n{END}\n \n{END}\n", "\n\ufeff\r\n天"])
def test_every_place_of_a_seam_in_a_line(write, line):
    counts = []
    for shift in range(0, len(line), 1 + len(line) // 8):
        text = "é" * 20 + BOOK[: BLOCK - 20 - shift]
        for block in range(1, 7):
            text += (line + BOOK[block * BLOCK :])[: BLOCK + line.count("\r")]
        counts.append(read_both_ways(write("a.txt", text))[1])
    assert counts.count(1) <= 1  # No shard begins with a byte order mark.


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f"{RECORDS}{{broken\n{RECORDS}[broken\n", "line 2001 is not JSON"),
        ("a.txt", ("é" * 50 + BOOK).encode() + b"\xff" + BOOK.encode(), "line 2800 is not valid"),
        (
            "a.txt",
            BOOK.encode() + "Some wide text".encode("utf-16-le") + BOOK.encode(),
            "line 2800",
        ),
        (
            "a.pq",
            parquet([{"text": t} for t in [*map(str.encode, SENTENCES), b"\xff"]]),
            "row 2001",
        ),
    ],
    ids=["JSON", "byte", "UTF-16", "Parquet"],
)
def test_an_error_names_the_first_fault_by_its_place_in_the_file(write, name, content, message):
    assert message in read_both_ways(write(name, content))[0]


def test_a_shard_that_begins_with_the_separator_in_the_middle_of_a_line(write):
    text = "".join((f"{END}\n" + BOOK[block * 999 :])[: BLOCK - 1] + "x" for block in range(12))
    found, count = read_both_ways(write("a.txt", "x" * BLOCK + text))
    assert count > 2 and "never on a line of its own" in found[-1][0]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_shard_has_the_same_blocks_as_the_whole_file(write, mark):
    path = write("a.md", mark + "é" * 50 + letters("a é天😀\r\n\ufeff", 40 * BLOCK))
    listing, options = list_files(str(path)), ReadOptions()
    file = listing.input_file(path, options, input_file.ReadNotes(options))
    whole, plan = [*file.blocks()], file_shards.plan_shards(listing, options)
    assert len(plan) > 20
    for file.shard in plan:
        assert [*file.blocks()] == whole[file.shard.start - file.shard.overlap : file.shard.end]


def test_parquet_takes_its_column_from_the_start_and_counts_rows_from_there(write):
    rows = [{"a": text.encode(), "b": "1"} for text in SENTENCES[:400]]
    rows += [{"a": b"\xff" if i == 900 else b"2", "b": text} for i, text in enumerate(SENTENCES)]
    found, count = read_both_ways(write("a.parquet", parquet(rows)), skip_bad_records=True)
    assert count > 2 and "column 'a'" in found[-1][0] and "row 1301" in found[-1][1]


def test_the_decompression_limit_is_for_the_whole_parquet_file(write, monkeypatch):
    rows = [{"text": BOOK[:2000]} for _ in range(1000)]
    path = write("a.parquet", parquet(rows, 50))
    monkeypatch.setattr(compression, "RATIO_EXEMPT_BYTES", 1_900_000)
    monkeypatch.setattr(compression, "MAX_DECOMPRESSION_RATIO", 1)
    assert "expands to more" in read_both_ways(path)[0]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt.gz", gzip.compress(BOOK.encode()), {}),
        ("a.txt", BOOK.encode("utf-16"), {}),
        ("a.txt", ("é" + BOOK).encode(), {"encoding": "cp1252"}),
        ("a.txt", BOOK, {"parallel": True}),
        ("a.txt", BOOK, {"max_bytes": 90_000}),
        ("a.txt", BOOK, {"max_bytes": 90_000, "spread": True}),
        ("a.jsonl", RECORDS.replace("\n", "\r", 1), {}),
        ("a.jsonl", "".join(f'[1, "{text}"]\n' for text in SENTENCES), {}),
        ("a.json", "[\n" + RECORDS.strip().replace("\n", ",\n") + "]", {}),
        ("a.parquet", parquet([{"text": text} for text in SENTENCES], 2000), {}),
    ],
    ids=lambda value: "" if len(value) > 20 else None,
)
def test_what_cannot_be_divided_is_read_whole(write, name, content, options):
    assert read_both_ways(write(name, content), **options)[1] == 1


def test_a_shard_that_begins_after_the_end_of_a_file_that_has_shrunk(write, monkeypatch):
    path, write_shard = write("a.txt", BOOK), storing.write_shard

    def shrink_first(source, *arguments):
        if source.file_shard.start:
            write("a.txt", "Shorter.")
        write_shard(source, *arguments)

    monkeypatch.setattr(storing, "write_shard", shrink_first)
    assert read(path)[0][0] == ["Shorter."]


def test_large_files_in_a_folder(write, tmp_path):
    for name in (".hidden", "a.txt", "c.txt", "f.py"):
        write(f"corpus/{name}", f"Short text.\n{END}\nMore.")
    for name, content in {"b.txt": BOOK + END, "d.jsonl": RECORDS, "e.json": RECORDS}.items():
        write(f"corpus/{name}", content)
    assert read_both_ways(tmp_path / "corpus")[1] > 15


@pytest.mark.slow
def test_workers_read_the_shards(write, monkeypatch):
    monkeypatch.setattr(shards, "_MIN_BYTES_FOR_WORKERS", 0)
    monkeypatch.setattr(shards, "count_workers", lambda tasks: min(tasks, 2))
    expected, _ = read_both_ways(path := write("a.jsonl", RECORDS))
    evict(0)
    monkeypatch.setattr(storing, "write_shard", None)  # The workers have their own.
    assert read(path) == (expected, 8)


def test_an_interrupted_file_goes_on_from_its_finished_shards(write, monkeypatch):
    expected = read_both_ways(path := write("a.txt", BOOK))
    evict(0)
    calls, write_shard = [], storing.write_shard

    def stop_once(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        write_shard(*arguments)

    monkeypatch.setattr(storing, "write_shard", stop_once)
    with pytest.raises(KeyboardInterrupt):
        read(path)
    monkeypatch.setattr(file_shards, "plan_shards", None)
    assert read(path) == expected and len(calls) == expected[1] + 1


@pytest.mark.parametrize(
    ("module", "name"), [(file_shards, "plan_shards"), (storing, "write_shard")]
)
@pytest.mark.parametrize("edited", ["é — “ü” " + BOOK, "Shorter."], ids=["longer", "shorter"])
def test_a_file_that_changes_while_it_is_divided(write, monkeypatch, module, name, edited):
    path, original = write("a.txt", BOOK), getattr(module, name)

    def edit_first(*arguments):
        write("a.txt", edited)
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(module, name, edit_first)
        assert "".join(read(path)[0][0]) == edited
    found, count = read(write("a.txt", BOOK))
    assert "".join(found[0]) == BOOK and count > 2
