import json
import shutil

import numpy as np
import pytest

import subwordlab
from subwordlab import UserError
from tests.support.commands import MAIN, python
from tests.support.hub import USER
from tests.support.texts import book, molecules, sentences
from tests.tokenizer_training.corpus.test_held_out import measured, split, texts_of, trained
from tests.tokenizer_training.corpus.test_near_duplicates import TINY, half_copied, with_first_line
from tokenizer_training.corpus import sketch
from tokenizer_training.corpus.contamination import ContaminationIndex, decontaminate

ROWS, BOOK = sentences(1000), book(1500, seed=1)
CHANGES = {
    "a row is added": lambda rows: ["One more row.", *rows],
    "a part": lambda rows: rows[100:400],
    "reversed": lambda rows: rows[::-1],
    "doubled with new rows": lambda rows: rows + sentences(1000, seed=9),
}


def pushed(folder, *, has_filters=True):
    """Leave what a push sends, which has no filters if an earlier version made the folder."""
    path = folder / "provenance.json"
    provenance = json.loads(path.read_text())
    provenance["result"] |= ContaminationIndex.load(folder).provenance_result
    if not has_filters:
        del provenance["result"]["training_text"]
    path.write_text(json.dumps(provenance))
    shutil.rmtree(folder / ".work")
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    def make(corpus, has_filters):
        return pushed(trained(tmp_path_factory.mktemp("t"), corpus), has_filters=has_filters)

    corpora = {"rows": ROWS, "book": [BOOK]}
    return {(name, has): make(corpora[name], has) for name in corpora for has in (True, False)}


def measured_lines(corpus, folder):
    """Return the lines that `score` and `rank` would measure. A refusal measures none."""
    indexes, texts = {"t": ContaminationIndex.load(folder)}, []
    for select in (
        lambda: measured(corpus, folder, "test"),
        lambda: decontaminate(split(corpus), "validation", indexes),
    ):
        try:
            texts += texts_of(select().text)
        except UserError as error:
            assert "cannot be told from training text" in str(error) or "too small" in str(error)
    return lines_of(texts)


def lines_of(texts):
    return {line for text in texts for line in text.splitlines() if line}


@pytest.mark.parametrize("has_filters", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_changed_rows_are_measured_only_on_what_was_held_out(folders, change, has_filters):
    corpus, folder = CHANGES[change](ROWS), folders["rows", has_filters]
    assert measured(corpus, folder, "test").split == "test"
    assert measured_lines(corpus, folder) & {*ROWS} == {*corpus} & {*ROWS} - {
        *texts_of(split(ROWS).train)
    }


@pytest.mark.parametrize("has_filters", [True, False])
@pytest.mark.parametrize("end", [500, 5000, 30_000, 100_000, None])
def test_no_part_of_a_long_document_is_measured_if_it_was_trained_on(folders, end, has_filters):
    lines = measured_lines([f"A new line.\n{BOOK[:end]}"], folders["book", has_filters])
    assert not lines & lines_of(texts_of(split([BOOK]).train))
    assert lines or end or not has_filters


def test_training_text_in_another_form_is_refused(folders):
    assert not measured_lines([*lines_of([BOOK])], folders["book", True])
    assert not measured_lines([f"> {row}" for row in ROWS], folders["rows", True])
    assert not measured_lines(["\n".join(ROWS)], folders["rows", True])


@pytest.mark.parametrize("new", [["Ka lo mi."], sentences(300, 5), [book(300, 5)], molecules(99)])
def test_new_text_is_measured_in_full(folders, new):
    result = measured(new, folders["book", True])
    assert (result.split, texts_of(result.text)) == ("all", new)


def test_a_large_corpus_is_sampled_and_too_little_text_is_not_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(sketch, "_MAX_HASHES", 50)
    folder, held_out = pushed(trained(tmp_path, ROWS)), split(ROWS)
    assert texts_of(measured(ROWS, folder, "test").text) == texts_of(held_out.test)
    assert set() < measured_lines(ROWS[1:], folder) <= {*ROWS} - {*texts_of(held_out.train)}
    assert measured(sentences(1000, 5), folder).split == "all"
    assert not any(measured_lines([row], folder) for row in texts_of(held_out.train)[:10])


def test_a_filter_holds_its_hashes_and_few_others():
    hashes = np.random.default_rng(0).integers(2**32, size=200_000, dtype=np.uint64)
    bloom = sketch.BloomFilter.of(hashes[:100_000])
    is_sampled, is_held = bloom.look_up(hashes)
    assert len(bloom.bits) < 25_000 and np.array_equal(is_sampled[:100_000], is_held[:100_000])
    assert is_held[100_000:].sum() / is_sampled[100_000:].sum() == pytest.approx(1 / 300, abs=0.002)


def test_a_near_duplicate_stays_out_when_the_text_that_it_repeats_is_gone(tmp_path):
    unique, copies = half_copied(with_first_line, 2)
    folder, train = pushed(trained(tmp_path, unique + copies)), texts_of(split(copies).train)
    part = unique + [copy for copy in copies if copy not in train][:20]
    assert set() < measured_lines(part, folder) <= {*unique}


@pytest.mark.parametrize("has_filters", [True, False])
def test_only_the_test_split_was_held_out_beside_a_validation_corpus(tmp_path, write, has_filters):
    validation = str(write("v.txt", book(20, 7)))
    folder = trained(tmp_path / "t", ROWS, validation=validation, holdout=0.2)
    pushed(folder, has_filters=has_filters)
    assert texts_of(measured(ROWS, folder, "test").text) == texts_of(split(ROWS, holdout=0.2).test)
    with pytest.raises(UserError, match="trained on all of it"):
        measured(ROWS, folder, "validation")


def test_held_out_text_that_the_tokenizer_was_trained_on_is_not_cleared(tmp_path):
    excerpt = [BOOK[:60_000]]
    splits, earlier = split(excerpt), ContaminationIndex.load(trained(tmp_path, [BOOK], holdout=0))
    index = ContaminationIndex.of(splits.train, splits).union(earlier)
    assert index.contaminated_passages(splits.test)[splits.test.selected].all()


def test_every_command_keeps_a_model_that_lost_its_hashes_from_its_text(cli, write, tmp_path):
    model, out = tmp_path / "model", ("--out", tmp_path / "out")
    assert (
        cli("pretrain", write("book.txt", BOOK), "-t", "bytes", "--out", model, *TINY).status == 0
    )
    shutil.rmtree(model / ".work")
    part = write("part.txt", BOOK[1:60_000])
    for command in (
        ["score", model, part],
        ["compare", part, "-t", model],
        ["rank", part, "-t", model, *out],
        ["extend", model, part, *out],
    ):
        assert "cannot be told from training text" in cli(*command).error
    continued = cli("pretrain", part, "--from", model, *out, "--steps", 2, "--json")
    assert continued.json["validation_bits_per_byte"] is None
    assert "cannot be told from training text" in cli("score", out[1], part).error


def test_a_model_from_the_hub_is_scored_on_its_test_split(small_run, rows, hub, write):
    assert python(MAIN, "push", small_run, f"{USER}/name", **hub.environment).status == 0
    changed = write("renamed.csv", rows.read_text() + "One more row.\n")
    new = write("new.txt", book(20, seed=5))
    scored = python(MAIN, "score", f"{USER}/name", changed, new, "--json", **hub.environment)
    assert [(score["split"], score["bytes"]) for score in scored.json["results"]] == [
        ("test", subwordlab.score(small_run, rows).results[0].bytes),
        ("all", new.stat().st_size),
    ]


def test_a_model_remembers_the_corpus_of_a_pushed_tokenizer(cli, write, tmp_path, rows):
    tokenizer, model = pushed(trained(tmp_path / "t", rows)), tmp_path / "model"
    other = write("other.txt", book(200, seed=3))
    assert cli("pretrain", other, "-t", tokenizer, "--out", model, *TINY).status == 0
    assert texts_of(measured(rows, model, "test").text) == texts_of(split(rows).test)
    shutil.rmtree(model / ".work")
    assert texts_of(measured(rows, model, "test").text) == texts_of(split(rows).test)
    assert measured(other, model, "test").split == "test"
