import pytest

import subwordlab
from subwordlab import HoldoutOptions, ReadOptions, TokenizerOptions, UserError
from tests.support.texts import book, sentences
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.eval_text import select_eval_text
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent

BPE = TokenizerOptions(algorithm=["bpe"], vocab_size=[300])


def split(*corpora, reading=None, **holding):
    return read_splits(corpora, reading, HoldoutOptions(**holding), silent)


def texts_of(corpus):
    return [chunk.text for chunk in corpus.chunks()]


def measured(corpus, folder, default="validation", requested=None):
    return select_eval_text(
        *read_corpora([corpus]),
        [ContaminationIndex.load(folder)],
        default_split=default,
        requested_split=requested,
    )


def trained(folder, *corpora, **holding):
    subwordlab.train_tokenizers(
        *corpora, out=folder, options=BPE, holding=HoldoutOptions(**holding)
    )
    return folder / "bpe-300"


def test_splits_depend_on_content_alone():
    rows = sentences(2000)
    alone, pooled = split(rows), split(sentences(500, seed=1), rows[::-1] * 2)
    for name in ("train", "validation", "test"):
        assert {*texts_of(getattr(alone, name))} == {*texts_of(getattr(pooled, name))} & {*rows}
    assert len(alone.validation) == pytest.approx(100, abs=30)
    assert len(alone.test) == pytest.approx(100, abs=30)
    assert len(alone.train) + len(alone.validation) + len(alone.test) == len(rows)


def test_parallel_files_hold_out_the_same_lines(write):
    def lines(language):
        path = write(f"{language}.txt", "\n".join(f"{language} {n}" for n in range(500)))
        return [
            text.split()[1]
            for text in texts_of(split(path, reading=ReadOptions(parallel=True)).test)
        ]

    assert lines("en") == lines("de") != []


def test_no_training_row_is_measured_on_a_or_on_a_with_a_row_added(tmp_path):
    a, b = sentences(1000), sentences(1000, seed=1)
    folder = trained(tmp_path / "t", a, b)
    training = {*texts_of(split(a, b).train)}
    for corpus in (a, ["One more row.", *a]):
        result = measured(corpus, folder)
        assert result.split == "validation"
        assert texts_of(result.text)
        assert not {*texts_of(result.text)} & training
        (measurement,) = subwordlab.compare(corpus, tokenizers=folder).results
        assert measurement.bytes == result.text.bytes


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "A new line.\n" + text,
        lambda text: text[: len(text) // 5],
        lambda text: text[7777:] + book(3000, 5),
    ],
)
def test_no_training_text_is_measured_after_a_long_document_is_edited(tmp_path, edit):
    text = book(3000)
    folder = trained(tmp_path / "t", [text])
    training = {line for chunk in texts_of(split([text]).train) for line in chunk.splitlines()} - {
        ""
    }
    lines = [
        line
        for chunk in texts_of(measured([edit(text)], folder).text)
        for line in chunk.splitlines()
    ]
    assert lines
    assert not training & {*lines}


def test_training_text_is_known_as_lines_as_an_excerpt_and_with_a_line_end_added(tmp_path):
    text, notes = book(1000), [book(10, seed) for seed in range(1, 40)]
    rows = sentences(1000, seed=50)
    folder = trained(tmp_path / "t", [text, *notes, *rows], holdout=0)
    fresh = "Nothing here was ever trained on."
    for known in (
        text.splitlines(),
        [text[9000:12000]],
        [note + "\n" for note in notes],
        ["\n".join(rows)],
    ):
        assert texts_of(measured([*known, fresh], folder).text) == [fresh]


def test_text_that_none_saw_is_measured_whole_less_what_it_shares(tmp_path):
    rows = sentences(1000)
    folder = trained(tmp_path / "t", rows, [book(500, seed=1)])
    fresh = [*sentences(300, seed=2), book(500, seed=3)]
    whole = measured(fresh, folder)
    assert (whole.split, whole.left_out_passages, whole.notes) == ("all", 0, [])
    shared = measured(fresh + texts_of(split(rows).train)[:3], folder)
    assert (shared.split, shared.left_out_passages) == ("all", 3)
    assert shared.text.bytes == whole.text.bytes
    assert "left out 3 passages" in shared.notes[0]


def test_a_wider_holdout_is_recorded_and_used(tmp_path):
    rows = sentences(1000)
    folder = trained(tmp_path / "t", rows, holdout=0.4)
    assert texts_of(measured(rows, folder, "test").text) == texts_of(split(rows, holdout=0.4).test)


def test_what_one_candidate_saw_is_left_out_for_all(cli, tmp_path, rows):
    fair, greedy = trained(tmp_path / "a", rows), trained(tmp_path / "b", rows, holdout=0)
    assert "trained on all of it" in cli("compare", rows, "-t", fair, "-t", greedy).error
    forced = cli("compare", rows, "-t", greedy, "--split", "all", "--json")
    assert forced.json["results"][0]["split"] == "all"
    assert "too optimistic" in forced.err


def test_separate_validation_corpus(write):
    rows = sentences(100)
    path = write("v.csv", "text\n" + "\n".join([rows[0], "Fresh text."]))
    result = split(rows, validation=str(path))
    assert (len(result.train), texts_of(result.validation), len(result.test)) == (
        100,
        ["Fresh text."],
        0,
    )
    assert result.settings["validation"]


def test_too_small_a_corpus_says_how_much_is_needed():
    with pytest.raises(UserError, match=r"3 distinct passages.*needs about \d+ distinct records"):
        split(["a", "b", "c"] * 50)


def test_the_amount_that_the_error_asks_for_is_enough():
    for seed in range(30):
        assert len(split(sentences(24, seed)).test)
