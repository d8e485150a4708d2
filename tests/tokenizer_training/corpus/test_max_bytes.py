import json

import pytest

import subwordlab
from tests.support.texts import book, clauses, sentences
from tokenizer_training.corpus.corpus import read_corpora

CUT = "was cut to its first 30 kB. That never reached b-chinese.txt and c-chinese.txt."


@pytest.fixture
def folder(write):
    for name in ("b-chinese.txt", "c-chinese.txt"):
        write(f"texts/{name}", "\n".join(clauses(1000)))
    return write("texts/a-english.txt", book(400)).parent


def test_the_files_that_were_never_reached_are_named(cli, folder):
    outcome = cli("read", folder, "--max-bytes", "30kB", "--json")
    (cut,) = outcome.json["cuts"]
    assert (cut["bytes"], cut["unread_files"]) == (30_000, ["b-chinese.txt", "c-chinese.txt"])
    assert CUT in outcome.err and "add --spread" in outcome.err
    whole = cli("read", folder, "--max-bytes", "1MB", "--json")
    assert whole.json["cuts"] == [] and "--max-bytes" not in whole.err


def test_a_file_that_gave_nothing_counts_as_never_reached(cli, write, tmp_path):
    write("a.txt", "12345"), write("b.txt", "67890")
    (cut,) = cli("read", tmp_path, "--max-bytes", 5, "--json").json["cuts"]
    assert cut["unread_files"] == ["b.txt"]


def test_spread_samples_every_file_in_proportion(cli, folder):
    outcome = cli("read", folder, "--max-bytes", "60kB", "--spread", "--json")
    documents, (cut,) = [row["text"] for row in outcome.json["documents"]], outcome.json["cuts"]
    whole = "".join(path.read_text() for path in sorted(folder.iterdir()))
    assert all(document in whole for document in documents)
    assert 56_000 < cut["bytes"] == len("".join(documents).encode()) <= 60_000
    assert cut["sampled_from_bytes"] == len(whole.encode())
    english = sum(len(document) for document in documents if document.isascii())
    assert english / cut["bytes"] == pytest.approx(len(book(400)) / len(whole.encode()), abs=0.15)
    assert "--max-bytes 20MB" in cli("read", folder, "--spread").error


def test_spread_ends_a_document_only_where_it_ends(write):
    texts = [book(200, seed) for seed in range(8)]
    (corpus,) = read_corpora([texts], subwordlab.ReadOptions(max_bytes="150kB", spread=True))
    chunks = list(corpus.chunks())
    is_end = [any(text.endswith(chunk.text) for text in texts) for chunk in chunks]
    assert [chunk.ends_document for chunk in chunks] == is_end and {*is_end} == {True, False}


def test_spread_draws_the_same_lines_of_translations(write):
    paths = [write(f"{name}.txt", "\n".join(f"{name} {n:03}" for n in range(500))) for name in "ab"]
    reading = subwordlab.ReadOptions(parallel=True, max_bytes=500, spread=True)
    a, b = ([c.text[2:] for c in text.chunks()] for text in read_corpora(paths, reading))
    assert a == b and len(a) == 100 and a[-1] > "400"


@pytest.mark.slow
def test_the_cut_is_in_every_result_report_and_card(cli, write, tmp_path):
    corpus = write("rows.csv", "text\n" + "\n".join(sentences(1500)))
    out, flags = tmp_path / "run", (corpus, "--max-bytes", "30kB", "--json")
    tokenizer, steps = out / "tokenizers/bpe-300", ("--steps", 2, "--size", "nano")
    training = "--algorithm", "bpe", "--vocab-size", 300, "--choose-by", "bigram"
    results = [
        cli("run", *flags, "--out", out, *training, *steps),
        cli("stats", *flags, "--report", tmp_path / "stats.html"),
        cli(
            "compare",
            *flags,
            "-t",
            "bytes",
            *(f"--report={tmp_path}/c.{s}" for s in ("html", "md", "csv")),
        ),
        cli("score", out, *flags),
        cli("extend", tokenizer, *flags, "--add", 20, "--out", tmp_path / "extended"),
    ]
    for outcome in results:
        assert '"cuts": [{"name": "rows.csv"' in json.dumps(outcome.json)
    cards = [path / "README.md" for path in (tokenizer, out / "model", tmp_path / "extended")]
    for page in (*cards, *tmp_path.glob("c.*"), *tmp_path.rglob("*.html")):
        assert "was cut to its first" in page.read_text().replace("\\", ""), page
