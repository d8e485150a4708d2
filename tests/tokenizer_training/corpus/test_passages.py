import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.texts import book, letters
from tokenizer_training.corpus.passages import LONGEST, cut


def passages(text, piece=1 << 20):
    pieces = (text[i : i + piece].encode() for i in range(0, len(text), piece))
    return [passage.decode() for passage in cut(pieces)]


@given(
    alphabet=st.text(min_size=1, max_size=6),
    length=st.integers(1, 30_000),
    piece=st.integers(100, 9000),
)
def test_passages_join_up_and_never_cut_a_character(alphabet, length, piece):
    text = letters(alphabet, length)
    found = passages(text, piece)
    assert "".join(found) == text
    assert all(found)
    assert found == passages(text)


def test_streaming_cuts_where_reading_whole_does():
    text = book(14_000)
    assert len(text) > 2 << 20
    assert passages(text, 70_001) == passages(text, len(text))


@pytest.mark.parametrize(
    ("change", "before", "after"),
    [
        (lambda text: text, ".", "\n\n"),
        (lambda text: text.replace("\n\n", "\n"), ".", "\n"),
        (lambda text: text.replace("\n", " "), ".", " "),
        (lambda text: text.replace("\n", " ").replace(".", ""), "", " "),
        (lambda text: "".join(text.split()).replace(".", "。"), "。", ""),
    ],
)
def test_the_most_natural_boundary_is_taken(change, before, after):
    found = passages(change(book(600)))
    assert len(found) > 20
    assert all(passage.endswith(before) for passage in found[:-1])
    assert all(passage.startswith(after) for passage in found[1:])


def test_an_accent_stays_with_its_letter():
    found = passages("".join(letter + "\u0301" for letter in letters("aeiou", 20_000)))
    assert len(found) > 20
    assert not any(passage.startswith("\u0301") for passage in found)


def test_passages_are_long_where_the_document_allows():
    assert len(passages("word " * (LONGEST // 5))) == 1
    genome = passages(letters("ACGT", 3_000_000))
    assert min(map(len, genome)) >= LONGEST // 2
    assert max(map(len, genome)) <= 2 * LONGEST


def test_an_edit_leaves_most_later_cuts_in_place():
    text = book(3000)
    before, after = passages(text), passages("A new first line of some length.\n" * 20 + text)
    assert len({*before} & {*after}) > 0.9 * len(before)
