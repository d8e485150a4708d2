import gzip
import json
import shutil

import pytest
from tokenizers import Tokenizer

import subwordlab
from pipelines.train_tokenizers.parity import sample_each_language
from tests.support.texts import HARD_STRINGS, molecules, sentences
from tokenizer_training.corpus.corpus import concat_corpora, read_corpora

GREEK = str.maketrans("abdeghiklmnoprstuvw", "αβδεγηικλμνοπρστυφω")
LINES = sentences(80, seed=3)


def in_greek(lines):
    return [line.lower().translate(GREEK) for line in lines]


CORPORA = {"en": sentences(900, seed=1), "el": in_greek(sentences(90, seed=2))}


def write_languages(folder, en=LINES, el=None):
    folder.mkdir(exist_ok=True)
    for name, lines in {"en": en, "el": in_greek(en) if el is None else el}.items():
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


def train(out, parity, corpora=CORPORA, **options):
    options = {"vocab_size": 500, "holdout": 0} | options
    return subwordlab.train_tokenizers(corpora, out=out, parity=parity, **options).tokenizers


def load(folder, row):
    return Tokenizer.from_file(str(folder / row.tokenizer / "tokenizer.json"))


@pytest.fixture
def parallel(tmp_path):
    return write_languages(tmp_path / "private-name")


def test_languages_cost_the_same_on_lines_that_did_not_steer(tmp_path, parallel):
    (row,), (plain,) = (
        train(tmp_path, parallel, overwrite=True),
        train(tmp_path, None, algorithm="bpe"),
    )
    assert row.parity.cost_ratio < 1.1 and row.parity.plain_bpe_cost_ratio > 1.3
    assert (row.vocab_size, row.parity.held_out_lines) == (500, 40)
    ours, theirs = load(tmp_path, row), load(tmp_path, plain)
    for cost, lines in zip(row.parity.languages, (LINES, in_greek(LINES)), strict=True):
        assert cost.tokens == sum(map(len, ours.encode_batch(lines[1::2])))
        assert cost.plain_bpe_tokens == sum(map(len, theirs.encode_batch(lines[1::2])))
    for text in HARD_STRINGS:
        assert ours.decode(ours.encode(text).ids, skip_special_tokens=False) == text


@pytest.mark.slow
def test_a_language_of_longer_words_costs_the_same_too(tmp_path):
    def joined(lines):
        return [line.replace(" ", "", 4) for line in in_greek(lines)]

    parallel = write_languages(tmp_path / "parallel", el=joined(LINES))
    (row,) = train(tmp_path / "out", parallel, CORPORA | {"el": joined(sentences(400, seed=2))})
    assert row.parity.cost_ratio < 1.1


def test_it_is_deterministic_reused_and_retrained_for_other_text(tmp_path, parallel):
    (first,), (again,) = train(tmp_path / "a", parallel), train(tmp_path / "b", parallel)
    assert load(tmp_path / "a", first).to_str() == load(tmp_path / "b", again).to_str()
    events, moved = [], shutil.move(parallel, tmp_path / "moved")
    assert train(tmp_path / "a", moved, progress=events.append) == [first]
    assert "Already trained" in str(events)
    (other,) = train(tmp_path / "a", write_languages(moved, LINES[:40]))
    assert other.tokenizer != first.tokenizer and other.parity.held_out_lines == 20
    stored = b"".join(path.read_bytes() for path in (tmp_path / "a").rglob("*.*") if path.is_file())
    assert b"private-name" not in stored and b"moved" not in stored


def test_a_folder_of_corpora_is_shown_by_name_but_published_without(cli, tmp_path, parallel):
    corpus = write_languages(tmp_path / "corpus", **CORPORA)
    command = "train-tokenizers", corpus, "--out", tmp_path / "out", "--parity", parallel
    shown = cli(*command).out
    assert "Plain BPE" in shown and "el.txt" in shown and "Dearest over cheapest" in shown
    (row,) = json.loads(cli(*command, "--json").out)["tokenizers"]
    assert [language["name"] for language in row["parity"]["languages"]] == ["el.txt", "en.txt"]
    folder = tmp_path / "out" / row["tokenizer"]
    card = (folder / "README.md").read_text()
    assert f"{row['parity']['languages'][0]['plain_bpe_tokens']:,}" in card
    assert "el.txt" not in card + (folder / "provenance.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("EL.TXT", ("\r\n".join(in_greek(LINES)) + "\r\n\r\n").encode("utf-16")),
        ("dev.el.gz", gzip.compress("\n".join(in_greek(LINES)).encode("utf-8-sig"))),
        ("el.jsonl", "\n".join(json.dumps({"text": line}) for line in in_greek(LINES)).encode()),
    ],
    ids=["windows", "compressed", "records"],
)
def test_the_same_lines_in_another_form_give_the_same_tokenizer(tmp_path, parallel, name, content):
    expected = train(tmp_path / "out", parallel)
    (parallel / "el.txt").unlink()
    (parallel / name).write_bytes(content)
    (parallel / "LICENSE").write_text("No corpus has this name.")
    assert train(tmp_path / "out", parallel) == expected


def test_training_text_and_gaps_are_left_out_in_every_language(tmp_path):
    parallel = write_languages(tmp_path / "parallel", el=["", "", *in_greek(LINES[2:])])
    corpora = CORPORA | {"en": [*CORPORA["en"], "\n".join(LINES[60:])]}
    (row,) = train(tmp_path / "out", parallel, corpora)
    assert row.parity.held_out_lines == 29


@pytest.mark.slow
def test_it_goes_with_the_other_options_and_with_several_sizes(tmp_path, parallel):
    options = {"mix": [3, 1], "runtime": "tiktoken,llama.cpp", "reserved": 4, "digits": "single"}
    rows = train(
        tmp_path / "out", parallel, vocab_size=[400, 500], chat_template="chatml", **options
    )
    assert [row.vocab_size for row in rows] == [400, 500]
    assert rows[0].parity.languages[0].tokens > rows[1].parity.languages[0].tokens
    assert all(row.parity.cost_ratio < 1.1 and len(row.special_tokens) == 8 for row in rows)
    folder = tmp_path / "out" / rows[1].tokenizer
    assert subwordlab.export(folder, to="tiktoken", out=tmp_path / "t").verification


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ({}, {"corpora": CORPORA | {"de": LINES}}, "one file for de, such as de.txt"),
        ({"el": in_greek(LINES[1:])}, {}, r"en.txt has 80 and .*el.txt has 79"),
        ({"en": LINES[:19]}, {}, "needs 20 lines .* has 19"),
        ({"en": CORPORA["en"][:80]}, {}, "not training text, but .* has 0"),
        ({}, {"corpora": {"en": LINES}}, "two or more corpora"),
        ({}, {"algorithm": "unigram"}, "needs lossless BPE"),
        ({}, {"corpora": CORPORA | {"el": molecules(50)}}, "a profile for molecules"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, lines, options, message):
    with pytest.raises(subwordlab.UserError, match=message):
        train(tmp_path / "out", write_languages(tmp_path / "parallel", **lines), **options)
    assert not (tmp_path / "out").exists()


def test_a_sample_cuts_only_the_largest_language(tmp_path, parallel):
    (row,) = train(tmp_path / "out", parallel, sample_bytes="25kB")
    assert row.parity.cost_ratio < 1.1 and 24_000 < row.trained_bytes <= 25_000
    (train_split,) = read_corpora([{"en": CORPORA["en"]}])
    both = concat_corpora([train_split, *read_corpora([{"el": CORPORA["el"]}])])
    english, greek = sample_each_language(both, 25_000, 0).by_source()
    assert len(greek) == len(both.by_source()[1]) and english.bytes < train_split.bytes
