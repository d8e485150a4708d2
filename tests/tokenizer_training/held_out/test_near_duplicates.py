import json
import random
import shutil
import textwrap
from functools import partial

import pytest
from safetensors import safe_open
from safetensors.torch import load, save

import subwordlab
from pipelines.training.monitor import Monitor
from tests.support.texts import book, clauses, letters, modules, molecules, selfies, sentences
from tests.tokenizer_training.held_out.test_held_out import measured, split, texts_of, trained
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.split import split_corpus, split_sizes, without_near_duplicates

TINY = "--steps", 2, "--size", "nano"


def with_first_line(text, copy):
    return f"Ticket {copy}\n{text}"


def with_edits(text, copy):
    return " ".join(f"w{copy}" if n % 25 == copy else word for n, word in enumerate(text.split()))


def rewrapped(text, copy):
    words = text.split()
    return "\n".join(" ".join(words[i : i + 4 + copy]) for i in range(0, len(words), 4 + copy))


def half_copied(edit, paragraphs=6):
    """Return 100 documents that come once, and 100 that come in 10 near-copies."""
    documents = [" ".join(sentences(3 * paragraphs, seed)) for seed in range(200)]
    return documents[:100], [edit(text, copy) for text in documents[100:] for copy in range(10)]


def held_out(splits):
    return {*texts_of(splits.validation), *texts_of(splits.test)}


@pytest.mark.parametrize(
    ("edit", "paragraphs"),
    [(with_first_line, 1), (with_first_line, 9), (with_edits, 6), (rewrapped, 6)],
)
def test_near_copies_are_left_out_and_nothing_moves(edit, paragraphs):
    unique, copies = half_copied(edit, paragraphs)
    splits, assigned = split(unique + copies), split(unique + copies, keep_near_duplicates=True)
    assert held_out(splits) == held_out(assigned) & {*unique}
    assert texts_of(splits.train) == texts_of(assigned.train)
    sizes = split_sizes(splits)
    assert sizes.near_duplicate_bytes == len("".join(held_out(assigned) - {*unique}))
    assert (sizes.validation_bytes, sizes.test_bytes) == (
        assigned.validation.bytes,
        assigned.test.bytes,
    )


def test_a_few_texts_in_many_copies_are_not_boilerplate():
    bodies = [" ".join(sentences(9, seed)) for seed in range(5)]
    tickets = [f"{' '.join(sentences(2, 9 + n))}\n{bodies[n % 5]}" for n in range(200)]
    assert not held_out(split(tickets))


def test_near_copies_in_chinese():
    text = clauses(1200)
    documents = ["".join(text[i : i + 12]) for i in range(0, 1200, 12)]
    copies = [f"{copy}：{document}" for document in documents[:50] for copy in range(10)]
    assert set() < held_out(split(documents[50:] + copies)) <= {*documents[50:]}


LINES = {
    "json": lambda words, n: json.dumps({"id": n, "tags": words}, separators=(",", ":")),
    "log": lambda words, n: "\t".join([f"12:{n % 60:02}:{n % 59:02}", "INFO", *words]),
    "log with spaces": lambda words, n: f"{n} INFO {' '.join(words)}",
    "url": lambda words, n: f"https://example.com/{'/'.join(words)}?session={n}",
    "numbers": lambda words, n: ",".join(map(str, [n, *(int(w, 36) % 99_991 for w in words)])),
}


def lines(kind, length, bodies, copies, seed=0):
    rng, words = random.Random(seed), " ".join(sentences(500)).replace(".", "").lower().split()
    drawn = [rng.choices(words, k=length) for _ in range(bodies)]
    return [LINES[kind](body, rng.randrange(10**6)) for body in drawn for _ in range(copies)]


@pytest.mark.parametrize("length", [10, 100])
@pytest.mark.parametrize("kind", LINES)
def test_near_copies_of_records_are_left_out_without_spaces_and_however_short(kind, length):
    unique, copies = lines(kind, length, 300, 1), lines(kind, length, 60, 10, seed=1)
    assigned = held_out(split(unique + copies, keep_near_duplicates=True))
    assert held_out(split(unique + copies)) == assigned & {*unique} != assigned


def test_a_near_copy_without_spaces_is_recognised_in_another_corpus(tmp_path):
    first, second = lines("json", 100, 40, 2)[::2], lines("json", 100, 40, 2)[1::2]
    assert texts_of(measured(second, trained(tmp_path, first[1:], holdout=0)).text) == second[:1]


@pytest.mark.slow
def test_a_checkpoint_that_was_validated_on_copies_of_records_resumes(cli, write, monkeypatch):
    def interrupt(monitor, now):
        if monitor.record.step == 3:
            raise KeyboardInterrupt

    tickets = half_copied(with_first_line, 1)[1][:200]
    corpus = write("logs.json", json.dumps(lines("json", 14, 60, 15) + tickets))
    out = corpus.with_name("model")
    command = "pretrain", corpus, "-t", "bytes", "--out", out, "--size", "nano", "--steps", 4
    with monkeypatch.context() as patch:
        # Format 1 did not look for copies of short records.
        earlier = partial(without_near_duplicates, only_words=True)
        patch.setattr("tokenizer_training.held_out.split.without_near_duplicates", earlier)
        patch.setenv("SUBWORDLAB_CACHE", str(corpus.with_name("cache")))
        patch.setattr(Monitor, "_report_progress", interrupt)
        assert "Interrupted" in cli(*command, "--checkpoint-steps", 2).err
    with safe_open(checkpoint := out / ".work/checkpoint.safetensors", "pt") as file:
        record = file.metadata()["record"]
    checkpoint.write_bytes(save(load(checkpoint.read_bytes()), {"record": record}))
    resumed = cli(*command, "--json")
    assert "Resuming from step 2" in resumed.err
    assert resumed.json["validation_bits_per_byte"] is None
    assert "near-duplicates" in cli("score", out, corpus).error


def mutants(alphabet, separator=""):
    parent = letters(alphabet, 400)
    return [separator.join(parent[:i] + "X" + parent[i + 1 :]) for i in range(400)]


@pytest.mark.parametrize(
    "documents",
    [
        mutants("ACDEFGHIKLMNPQRSTVWY"),
        mutants("ACDEFGHIKLMNPQRSTVWY", " "),
        ["CC(=O)Oc1ccccc1C(=O)NCCOc1ccc(Br)cc1C(=O)NC1CCN(CC1)" * 3 + m for m in molecules(300)],
        modules(600),
        mutants("acgt-"),
        ["".join(selfies(5)) + m for m in selfies(300)],
        [
            f"InChI=1S/C9H8O4/c1-6(10)13-8-5-3-2-4-7(8)9(11)12/h2-5H,1H3/p{n // 9}/i{n}"
            for n in range(300)
        ],
        [f"{' '.join(sentences(3, seed))}\n\n{book(2, 999)}" for seed in range(300)],
        [f"Order {number} was shipped today, and will arrive soon." for number in range(300)],
    ],
    ids=[
        "proteins",
        "spaced proteins",
        "molecules",
        "short functions",
        "aligned DNA",
        "SELFIES",
        "InChI",
        "a shared signature",
        "a short template",
    ],
)
def test_what_merely_resembles_is_kept(documents):
    assert split_sizes(split(documents)).near_duplicate_bytes == 0


@pytest.mark.parametrize(
    "name",
    [
        "english/books",
        "chemistry/hiv.csv",
        "protein",
        "dna",
        "chinese/sanguo-yanyi.txt",
        "finance/banking77-train.csv",
    ],
)
def test_real_corpora_lose_little(corpora, name):
    sizes = split_sizes(split(corpora / name))
    assert sizes.near_duplicate_bytes < 0.02 * (sizes.validation_bytes + sizes.test_bytes)


def test_stats_reports_the_share():
    unique, copies = half_copied(with_first_line)
    clean, copied, exact = subwordlab.stats(unique, unique + copies, molecules(1) * 4).domains
    assert (clean.near_duplicate_share, exact.near_duplicate_share) == (0, 0.75)
    assert copied.near_duplicate_share == pytest.approx(9 / 11, abs=0.01)


@pytest.mark.slow
def test_every_command_measures_the_same_clean_text(cli, write, tmp_path):
    unique, copies = half_copied(with_first_line, 2)
    corpus, out = write("tickets.json", json.dumps(unique + copies)), tmp_path / "run"
    clean = split_corpus(split(unique, holdout=0).train, 0.1)
    training = "--algorithm", "bpe", "--vocab-size", 300, "--choose-by", "bigram"
    ran = cli("run", corpus, "--out", out, *training, *TINY, "--json")
    (score,) = ran.json["score"]["results"]
    assert (score["bytes"], score["left_out_passages"] > 30) == (clean.test.bytes, True)
    assert ran.json["pretraining"]["validation_bytes"] == clean.validation.bytes
    assert ran.json["comparison"]["results"][0]["bytes"] == clean.validation.bytes
    for said in (ran.err, (out / "report.html").read_text(), (out / "model/README.md").read_text()):
        assert "nearly repeats training text" in said
    assert cli("score", out, corpus, "--json").json["results"][0]["bytes"] == clean.test.bytes
    shutil.rmtree(out / "model/.work")
    assert measured(corpus, out / "model", "test").text.bytes == clean.test.bytes


def test_a_near_copy_is_recognised_in_another_corpus(tmp_path):
    documents = [" ".join(sentences(12, seed)) for seed in range(40)]
    folder = trained(tmp_path, documents[1:], holdout=0)
    edited = [f"Re: {document}" for document in documents]
    assert texts_of(measured(edited, folder).text) == edited[:1]


@pytest.mark.parametrize(
    "convert", [lambda text: [rewrapped(text, 3)], lambda text: text.split(". ")]
)
def test_an_excerpt_is_recognised_however_it_is_cut(tmp_path, convert):
    text = "\n".join(textwrap.wrap(book(800), 70))
    folder, fresh = trained(tmp_path, [text], holdout=0), convert(book(100, seed=7))
    excerpt = convert(text[20_000:60_000].replace("\n", " "))
    unseen = book(5, seed=8)
    assert measured([*excerpt, unseen], folder).text.bytes - len(unseen) < 1000
    assert texts_of(measured(fresh, folder).text) == fresh


@pytest.mark.slow
def test_a_corpus_of_only_near_copies_is_not_scored_unless_asked(cli, write, tmp_path):
    corpus = write("a.json", json.dumps(half_copied(with_first_line, 2)[1]))
    for command in (["run"], ["rank", "-t", "bytes"]):
        error = cli(*command, corpus, "--out", tmp_path / "refused").error
        assert "nearly repeats its training text" in error and "--keep-near-duplicates" in error
    pretrain = "pretrain", corpus, "-t", "bytes", *TINY, "--json"
    assert cli(*pretrain, "--out", tmp_path / "a").json["validation_bits_per_byte"] is None
    assert cli(*pretrain, "--out", tmp_path / "b", "--keep-near-duplicates").json[
        "validation_bytes"
    ]
    assert "may be too good" in (tmp_path / "b/README.md").read_text()
    assert len(measured(corpus, tmp_path / "b").text)


@pytest.mark.parametrize("text", [book(1500), letters("ACGT", 200_000)], ids=["book", "genome"])
def test_a_validation_corpus_gets_the_check_that_score_applies(cli, write, tmp_path, text):
    corpus, excerpt = write("book.txt", text), write("excerpt.txt", text[50_001:90_001])
    for flags in ([], ["--keep-near-duplicates"]):
        error = cli("run", corpus, "--validation", excerpt, "--out", tmp_path / "run", *flags).error
        assert "All of --validation excerpt.txt is training text" in error
    fresh = book(100, seed=7)
    mixed = write("mixed.json", json.dumps([text[50_001:90_001], fresh]))
    assert texts_of(split(corpus, validation=str(mixed)).validation) == [fresh]


@pytest.mark.slow
def test_the_bigram_is_not_scored_on_copies_of_what_it_was_fitted_on():
    unique, copies = half_copied(with_first_line)
    (domain,) = subwordlab.compare(unique + copies, tokenizers="bytes").domains
    assert 0 < domain.bigram_scored_bytes < len("".join(unique)) / 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: "",
        lambda text: "{}",
        lambda text: text.replace('"sources"', '"x"'),
        lambda text: text.replace('"generator"', '"x"'),
        lambda text: text.replace('"holdout": 0.1', '"holdout": null'),
    ],
)
def test_damaged_provenance_does_not_turn_the_check_off(cli, tmp_path, rows, damage):
    provenance = trained(tmp_path, rows) / "provenance.json"
    provenance.write_text(damage(provenance.read_text()))
    assert measured(rows, provenance.parent).split == "validation"
    shutil.rmtree(provenance.parent / ".work")
    assert f"{provenance} is damaged" in cli("compare", rows, "-t", provenance.parent).error
    provenance.write_text('{"built_by": "another program"}')
    assert ContaminationIndex.load(provenance.parent) is None
