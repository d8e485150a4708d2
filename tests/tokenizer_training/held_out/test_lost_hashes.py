import shutil

import pytest

import subwordlab
from subwordlab import UserError
from tests.support.commands import MAIN, python
from tests.support.hub import USER
from tests.support.texts import book, sentences
from tests.tokenizer_training.held_out.test_held_out import measured, split, texts_of, trained
from tests.tokenizer_training.held_out.test_near_duplicates import TINY
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.eval_text import decontaminate

ROWS, BOOK = sentences(1000), book(1500, seed=1)
CHANGES = {
    "a row is added": lambda rows: ["One more row.", *rows],
    "a part": lambda rows: rows[100:400],
    "reversed": lambda rows: rows[::-1],
    "doubled with new rows": lambda rows: rows + sentences(1000, seed=9),
}


def pushed(folder):
    shutil.rmtree(folder / ".work")
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    corpora = {"rows": ROWS, "book": [BOOK]}
    return {n: pushed(trained(tmp_path_factory.mktemp("t"), corpora[n])) for n in corpora}


def measured_lines(corpus, folder):
    """Return the lines that `compare` and `rank` would measure."""
    ranked = decontaminate(split(corpus), "validation", {"t": ContaminationIndex.load(folder)})
    return lines_of([*texts_of(measured(corpus, folder, "test").text), *texts_of(ranked.text)])


def lines_of(texts):
    return {line for text in texts for line in text.splitlines() if line}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_rows_are_measured_only_on_what_was_held_out(folders, change):
    corpus, folder = CHANGES[change](ROWS), folders["rows"]
    assert measured(corpus, folder, "test").split == "test"
    assert measured_lines(corpus, folder) & {*ROWS} == {*corpus} & {*ROWS} - {
        *texts_of(split(ROWS).train)
    }


@pytest.mark.parametrize("edited", [f"A new line.\n{BOOK}", f"{BOOK}A new line.\n"], ids=len)
def test_an_edited_book_is_measured_only_on_what_was_held_out(folders, edited):
    lines = measured_lines([edited], folders["book"])
    assert lines and not lines & lines_of(texts_of(split([BOOK]).train))


def test_a_wider_holdout_does_not_reach_into_the_training_text(folders):
    index = {"t": ContaminationIndex.load(folders["rows"])}
    wider = decontaminate(split(ROWS[1:], holdout=0.5), "validation", index)
    assert texts_of(wider.text) == texts_of(split(ROWS[1:]).validation)


def test_only_the_test_split_was_held_out_beside_a_validation_corpus(tmp_path, write):
    validation = str(write("v.txt", book(20, 7)))
    folder = pushed(trained(tmp_path / "t", ROWS, validation=validation, holdout=0.2))
    assert texts_of(measured(ROWS, folder, "test").text) == texts_of(split(ROWS, holdout=0.2).test)
    with pytest.raises(UserError, match="trained on all of it"):
        measured(ROWS, folder, "validation")


def test_held_out_text_that_the_tokenizer_was_trained_on_is_not_cleared(tmp_path):
    excerpt = [BOOK[:60_000]]
    splits, earlier = split(excerpt), ContaminationIndex.load(trained(tmp_path, [BOOK], holdout=0))
    index = ContaminationIndex.of(splits.train, splits).union(earlier)
    assert index.contaminated_passages(splits.test)[splits.test.selected].all()


@pytest.mark.parametrize("holdout", [0.1, 0])
@pytest.mark.slow
def test_score_refuses_what_may_be_an_excerpt(cli, write, tmp_path, holdout):
    options = "-t", "bytes", "--out", (model := tmp_path / "model"), "--holdout", holdout, *TINY
    assert cli("pretrain", write("book.txt", BOOK), *options).status == 0
    pushed(model)
    for end in (500, 60_000):
        part = write("part.txt", BOOK[1:end])
        assert "cannot be told from training text" in cli("score", model, part).error
    assert (
        cli("score", model, part, "--split", "all", "--json").json["results"][0]["bytes"] == 59999
    )
    assert "cannot be told" in cli("score", model, write("a.txt", BOOK), "--format", "lines").error


@pytest.mark.slow
def test_a_model_from_the_hub_is_scored_on_its_test_split(small_run, rows, hub, write):
    assert python(MAIN, "push", small_run, f"{USER}/name", **hub.environment).status == 0
    changed = write("renamed.csv", rows.read_text() + "One more row.\n")
    scored = python(MAIN, "score", f"{USER}/name", changed, "--json", **hub.environment)
    (score,), (local,) = scored.json["results"], subwordlab.score(small_run, rows).results
    assert (score["split"], score["bytes"]) == ("test", local.bytes)


def test_a_model_remembers_the_corpus_of_a_pushed_tokenizer(cli, write, tmp_path, rows):
    tokenizer, model = pushed(trained(tmp_path / "t", rows)), tmp_path / "model"
    other = write("other.txt", book(200, seed=3))
    assert cli("pretrain", other, "-t", tokenizer, "--out", model, *TINY).status == 0
    assert texts_of(measured(rows, model, "test").text) == texts_of(split(rows).test)
    shutil.rmtree(model / ".work")
    assert texts_of(measured(rows, model, "test").text) == texts_of(split(rows).test)
    assert measured(other, model, "test").split == "test"
