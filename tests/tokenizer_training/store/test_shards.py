"""A large job is done in shards. Neither their size nor the number of workers changes a result."""

import json
import os
import time
from collections import Counter

import numpy as np
import pytest

from pipelines.training import token_stream
from tests.support.texts import book, sentences
from tokenizer_training.corpus import sources, storing
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent
from tokenizer_training.store import cache as cache_module
from tokenizer_training.store import shards
from tokenizer_training.store.cache import evict
from tokenizer_training.training import counting
from tokenizer_training.training.algorithms.bpe import BPE

READING = ReadOptions(skip_bad_records=True, role=["user"])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(write, tmp_path):
    """Return a folder in which every kind of note comes from more than one file."""
    for number in range(3):
        turns = [
            [{"role": "user", "content": s}, {"role": "bot", "content": "Yes."}]
            for s in sentences(40, number)
        ]
        lines = [json.dumps({"messages": chat}) for chat in turns]
        write(f"corpus/{number}/chat.jsonl", "\n".join([*lines, "{broken", '{"messages": []}']))
        write(f"corpus/{number}/book.txt", book(300 + number))
        write(f"corpus/{number}/empty.txt", "")
        write(f"corpus/{number}/.hidden", "text")
    write("corpus/0/main.py", "print('hello')")
    write("corpus/2/package.json", '{"name": "read as text, because of code in another shard"}')
    return tmp_path / "corpus"


def use_small_shards(monkeypatch, workers=1):
    monkeypatch.setattr(sources, "_SHARD_BYTES", 1)
    monkeypatch.setattr(counting, "_THREADED_SHARD_BYTES", 9000)
    monkeypatch.setattr(token_stream, "_SHARD_BYTES", 3000)
    monkeypatch.setattr(shards, "_MIN_BYTES_FOR_WORKERS", 0)
    monkeypatch.setattr(shards, "count_workers", lambda tasks: min(tasks, workers))


def everything_about(folder):
    splits = read_splits([folder], READING, None, silent)
    stream = token_stream.encode_corpus(splits.train, load_hf_tokenizer("bytes").with_eos_token())
    return (
        splits.train.stored[0].notes.to_stored(),
        splits.train.stored[0].fingerprint,
        [[*split.chunks()] for split in (splits.train, splits.validation, splits.test)],
        counting.count_corpus(splits.train, BPE("lossless", "text"), silent),
        (stream.ids.tolist(), stream.starts.tolist()),
    )


def record_calls(monkeypatch, module, name, fail_at=None):
    calls, original = [], getattr(module, name)

    def recorded(*arguments):
        calls.append(arguments)
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(module, name, recorded)
    return calls


@pytest.mark.parametrize("workers", [1, 2])
def test_shards_and_workers_change_nothing(folder, cache, monkeypatch, workers):
    whole = everything_about(folder)
    assert (whole[0].bad_records, "like the source code" in str(whole[0])) == (3, True)
    evict(0)
    use_small_shards(monkeypatch, workers)
    assert everything_about(folder) == whole
    assert min(len([*cache.glob(f"{section}/*/")]) for section in ("corpora", "words")) > 3
    assert not [*cache.glob("token-shards/*/")]


def test_workers_report_the_first_fault_in_order(folder, monkeypatch):
    use_small_shards(monkeypatch, workers=2)
    with pytest.raises(UserError, match=r"0.chat\.jsonl"):
        read_corpora([folder])


@pytest.mark.parametrize(
    ("module", "name"),
    [(storing, "write_shard"), (counting, "_save_counts"), (token_stream._Encoder, "write")],
)
def test_an_interrupted_job_goes_on_from_its_finished_shards(folder, monkeypatch, module, name):
    use_small_shards(monkeypatch)
    with monkeypatch.context() as patch:
        calls = record_calls(patch, module, name)
        expected = everything_about(folder)
    total, _ = len(calls), (calls.clear(), evict(0))
    calls = record_calls(monkeypatch, module, name, fail_at=3)
    with pytest.raises(KeyboardInterrupt):
        everything_about(folder)
    assert everything_about(folder) == expected
    assert len(calls) == total + 1 > 4


def test_a_corpus_larger_than_the_cache_is_read_once(folder, monkeypatch):
    monkeypatch.setenv("SUBWORDLAB_CACHE_LIMIT", "1kB")
    use_small_shards(monkeypatch)
    calls = record_calls(monkeypatch, storing, "write_shard")
    (corpus,) = read_corpora([folder], READING)
    assert len(calls) == len(corpus.stored[0].shards)
    assert len("".join(corpus.passage_texts()).encode()) == corpus.bytes


def test_an_unchanged_file_is_not_hashed_again_and_an_edit_is_noticed(write, monkeypatch):
    monkeypatch.setattr(cache_module, "_MIN_REMEMBERED_BYTES", 0)
    hashed = record_calls(monkeypatch, cache_module, "file_fingerprint")
    path = write("a.txt", "old")

    def read():
        return read_corpora([path])[0].passage_texts()

    assert (read(), read(), hashed.count((path,))) == (["old"], ["old"], 2)  # It is too new.
    monkeypatch.setattr(cache_module, "_SETTLING_NANOSECONDS", 0)
    assert (read(), read(), hashed.count((path,))) == (["old"], ["old"], 3)
    before = path.stat()
    time.sleep(0.02)
    os.utime(write("a.txt", "new"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read() == ["new"]


def test_an_edit_reads_only_its_own_shard_again(folder, write, monkeypatch):
    use_small_shards(monkeypatch)
    read_corpora([folder], READING)
    calls = record_calls(monkeypatch, storing, "write_shard")
    write("corpus/1/book.txt", "Something else.")
    assert "Something else." in read_corpora([folder], READING)[0].passage_texts()
    assert len(calls) == 1


def test_the_repeats_of_a_mix_are_counted(monkeypatch):
    (corpus,) = read_corpora([["one two", "two three"]])
    repeated = type(corpus)(corpus.stored, corpus.index, corpus.selected, copies=np.array([3, 1]))
    counts = [counting.count_corpus(c, BPE("lossless", "text"), silent) for c in (corpus, repeated)]
    assert counts[1] - counts[0] == Counter({"one": 2, "Ġtwo": 2})
