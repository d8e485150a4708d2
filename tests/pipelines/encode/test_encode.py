import json
import pickle
import re
from collections import Counter
from itertools import chain
from pathlib import Path

import datasets
import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import subwordlab as lab
from pipelines.encode import documents
from pipelines.training import token_stream
from tests.support import bases
from tests.support.texts import HARD_STRINGS, book, sentences
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent

EOS = 400
TEXTS = [*sentences(300), book(2000), *(f"a{text}z".replace("\r", "") for text in HARD_STRINGS)]


def load(result):
    """Return the rows of the train split, by the lines that the command prints."""
    exec(result.usage, names := {})
    train = names["train"]
    if result.to == "nanogpt":
        rows = np.split(train, np.flatnonzero(train == result.eos_token_id)[:-1] + 1)
        return [row.tolist() for row in rows]
    if result.to == "megatron":
        assert train.document_indices.tolist() == [*range(len(train) + 1)]
        return [train[index].tolist() for index in range(len(train))]
    return list(train["input_ids"])


def decode(rows, backend):
    return backend.decode_batch([row[:-1] for row in rows], skip_special_tokens=False)


@pytest.fixture
def small_pieces(monkeypatch, tmp_path):
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(token_stream, "_SHARD_BYTES", 9000)
    monkeypatch.setattr(documents, "_BLOCK_CHUNKS", 30)


@pytest.mark.parametrize("make", [bases.byte_level, bases.sentencepiece_style])
@pytest.mark.parametrize(
    "to", ["datasets", "nanogpt", pytest.param("megatron", marks=pytest.mark.slow)]
)
def test_the_ids_decode_back_to_the_corpus(small_pieces, tmp_path, to, make):
    if to == "megatron":
        pytest.importorskip("megatron.core")
    backend, texts = make(), [text.replace("▁", "") for text in TEXTS]
    result = lab.encode(texts, tokenizer=backend, to=to, out=tmp_path / "ids", holdout=0)
    rows, (split,) = load(result), result.splits
    assert decode(rows, backend) == texts and result.is_lossless
    assert {row[-1] for row in rows} == {result.eos_token_id} and result.dtype == "uint16"
    assert (split.documents, split.tokens) == (len(texts), sum(map(len, rows)))
    assert rows[0][:-1] == backend.encode(texts[0], add_special_tokens=False).ids
    assert Path(split.path).exists()


def test_each_split_has_its_own_text_without_near_duplicates(small_pieces, tmp_path):
    backend, copies = bases.byte_level(), [f"{book(6)} {number}" for number in range(60)]
    result = lab.encode([*TEXTS, *copies], tokenizer=backend, out=tmp_path / "ids", holdout=0.4)
    splits = read_splits([[*TEXTS, *copies]], None, lab.HoldoutOptions(holdout=0.4), silent)
    assert result.corpus.near_duplicate_bytes > 0
    stored = datasets.load_from_disk(tmp_path / "ids")
    assert [*stored] == [each.split for each in result.splits] == ["train", "validation", "test"]
    for name, split in stored.items():
        expected = [chunk.text for chunk in getattr(splits, name).chunks(None)]
        rows = [row[:-1] if row[-1] == EOS else row for row in split["input_ids"]]
        assert backend.decode_batch(rows, skip_special_tokens=False) == expected


@pytest.mark.parametrize("to", ["datasets", "nanogpt"])
def test_a_gap_of_held_out_text_does_not_end_a_document(small_pieces, tmp_path, to):
    texts = [
        "".join(f"<{number}> {line}\n" for line in sentences(600, number)) for number in range(20)
    ]
    result = lab.encode(texts, tokenizer="bytes", to=to, out=tmp_path / "ids", holdout=0.3)
    for split in result.splits:
        if to == "nanogpt":
            ids = np.fromfile(split.path, np.uint16)
        else:
            rows = list(datasets.load_from_disk(split.path)["input_ids"])
            ids = np.concatenate(rows)
            assert len(rows) > split.documents
        *written, rest = np.split(ids, np.flatnonzero(ids == result.eos_token_id) + 1)
        marks = [{*re.findall(rb"<\d+>", bytes(each[:-1].tolist()))} for each in written]
        assert not len(rest) and {*map(len, marks)} == {1}
        assert len(marks) == len(set().union(*marks)) == split.documents
    assert result.splits[0].documents == len(texts)


def test_a_document_beyond_a_block_takes_several_rows(small_pieces, monkeypatch, tmp_path):
    monkeypatch.setattr(documents, "_BLOCK_TOKENS", 150_000)
    texts = ["ab", book(8000), "c"]
    result = lab.encode(texts, tokenizer="bytes", out=tmp_path / "ids", holdout=0)
    rows = load(result)
    assert [*chain(*rows)] == [*chain(*([*text.encode(), 256] for text in texts))]
    assert result.splits[0].documents == 3 < len(rows) and max(map(len, rows)) < 150_000


def test_shards_are_small_and_change_no_id(small_pieces, monkeypatch):
    (corpus,) = read_corpora([[*sentences(2000), "".join(book(8000).split()), *sentences(9)]])
    tokenizer, parts = load_hf_tokenizer(bases.byte_level()), [*token_stream._divide(corpus)]
    assert sum(len(part.text.index) for part in parts) == len(corpus)
    assert sum(part.continues for part in parts) > 1
    whole = [*chain(*tokenizer.encode([chunk.text for chunk in corpus.chunks()]))]
    ids = token_stream.encode_corpus(corpus, tokenizer).ids
    assert ids[ids != EOS].tolist() == whole


def test_a_mix_keeps_long_documents_whole(tmp_path):
    long, backend = ["\n".join(sentences(300, seed)) for seed in range(20)], bases.byte_level()
    settings = {"tokenizer": backend, "mix": [30, 70], "holdout": 0, "out": tmp_path}
    texts = decode(load(lab.encode(long, bases.greek(500), **settings)), backend)
    drawn = [text for text in texts if text.isascii()]
    assert 5 < len(drawn) < 10 and len({*drawn} - {*long}) <= 1


def test_eos_that_the_text_gives_and_divided_documents_are_reported(cli, write, tmp_path):
    bases.unigram().save(str(tokenizer := tmp_path / "tokenizer.json"))
    corpus = write("book.txt", book(2000).replace("\n", " </s>\n", 3))
    shown = " ".join(cli("encode", corpus, "-t", tokenizer, "--out", tmp_path / "ids").out.split())
    assert "for EOS, in 3 places" in shown and "taken out of long documents" in shown


def test_a_mix_repeats_and_samples_the_training_text(tmp_path):
    corpora, backend = (sentences(2000), bases.greek(100)), bases.byte_level()
    result = lab.encode(*corpora, tokenizer=backend, mix=[50, 50], out=tmp_path / "ids")
    texts = decode(load(result), backend)
    sizes = [sum(len(t.encode()) for t in texts if t.isascii() == each) for each in (True, False)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.01)
    assert sum(sizes) == pytest.approx(result.corpus.train_bytes, rel=0.01)
    repeats = {count for text, count in Counter(texts).items() if not text.isascii()}
    assert min(repeats) > 3 and max(repeats) - min(repeats) <= 1


@pytest.mark.parametrize(
    ("size", "to", "dtype"),
    [
        (256, "datasets", "uint8"),
        (256, "nanogpt", "uint16"),
        (65_536, "datasets", "uint16"),
        (65_537, "nanogpt", "uint32"),
        pytest.param(65_537, "megatron", "int32", marks=pytest.mark.slow),
        pytest.param(256, "megatron", "uint8", marks=pytest.mark.slow),
    ],
)
def test_the_smallest_type_that_the_format_allows(cli, write, tmp_path, size, to, dtype):
    if to == "megatron":
        pytest.importorskip("megatron.core")
    backend = Tokenizer(models.WordLevel({f"w{i}": i for i in range(size - 1)}, "w0"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(["</s>"])
    result = lab.encode([f"w7  w{size - 2}"], tokenizer=backend, to=to, out=tmp_path, holdout=0)
    assert (result.dtype, load(result)) == (dtype, [[7, size - 2, size - 1]])
    assert not result.is_lossless


def test_the_command_is_reused_and_replaces_nothing(cli, rows, tmp_path):
    command = "encode", rows, "-t", "bytes", "--out", (out := tmp_path / "ids"), "--to", "nanogpt"
    assert "np.memmap(" in cli(*command).out
    assert {path.name for path in out.glob("*.bin")} == {"train.bin", "val.bin", "test.bin"}
    assert pickle.loads((out / "meta.pkl").read_bytes()) == {"vocab_size": 257}
    again = cli(*command, "--json")
    assert "already encoded" in again.err
    for split in again.json["splits"]:
        assert len(np.memmap(split["path"], dtype=np.uint16, mode="r")) == split["tokens"]
    assert str(tmp_path) not in json.dumps(json.loads((out / "provenance.json").read_text()))
    assert "differs in --to" in cli(*command[:-1], "megatron").error
    assert "datasets, nanogpt" in cli(*command[:-1], "parquet").error
    assert cli(*command, "--holdout", 0, "--overwrite").status == 0
    assert [path.name for path in out.glob("*.bin")] == ["train.bin"]


def test_sep_ends_a_document_if_there_is_no_eos(tmp_path):
    backend = Tokenizer(models.WordLevel({"[UNK]": 0, "a": 1}, "[UNK]"))
    with pytest.raises(lab.UserError, match="has no EOS token"):
        lab.encode(["a"], tokenizer=backend, out=tmp_path / "ids", holdout=0)
    backend.add_special_tokens(["[SEP]"])
    assert load(lab.encode(["a"], tokenizer=backend, out=tmp_path / "ids", holdout=0)) == [[1, 2]]


def test_it_resumes_and_shares_its_ids_with_pretrain(small_pieces, monkeypatch, tmp_path):
    parts, write = [], token_stream._Encoder.write

    def write_until_the_third(self, part, folder):
        parts.append(part)
        if len(parts) == 3:
            raise KeyboardInterrupt
        write(self, part, folder)

    monkeypatch.setattr(token_stream._Encoder, "write", write_until_the_third)
    settings = {"tokenizer": "bytes", "out": tmp_path / "ids", "holdout": 0}
    with pytest.raises(KeyboardInterrupt):
        lab.encode(TEXTS, **settings)
    train = read_splits([TEXTS], None, lab.HoldoutOptions(holdout=0), silent).train
    assert lab.encode(TEXTS, **settings).splits[0].tokens == train.bytes + len(TEXTS)
    token_stream.encode_corpus(train, load_hf_tokenizer("bytes"))
    assert sum(part.text.bytes for part in parts) == train.bytes + parts[2].text.bytes
