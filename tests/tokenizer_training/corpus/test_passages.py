import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.texts import book, letters
from tokenizer_training.corpus.passages import PASSAGE_BYTES, cut_passages


def passages(text, block_size=1 << 20):
    blocks = (text[i : i + block_size].encode() for i in range(0, len(text), block_size))
    return [passage.decode() for passage in cut_passages(blocks)]


@given(
    alphabet=st.text(min_size=1, max_size=6),
    length=st.integers(1, 30_000),
    block_size=st.integers(100, 9000),
)
def test_passages_join_up_and_never_cut_a_character(alphabet, length, block_size):
    text = letters(alphabet, length)
    result = passages(text, block_size)
    assert "".join(result) == text
    assert all(result)
    assert result == passages(text)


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
    result = passages(change(book(600)))
    assert len(result) > 20
    assert all(passage.endswith(before) for passage in result[:-1])
    assert all(passage.startswith(after) for passage in result[1:])


def test_an_accent_stays_with_its_letter():
    result = passages("".join(letter + "\u0301" for letter in letters("aeiou", 20_000)))
    assert len(result) > 20
    assert not any(passage.startswith("\u0301") for passage in result)


def test_passages_are_long_where_the_document_allows():
    assert len(passages("word " * (PASSAGE_BYTES // 5))) == 1
    genome = passages(letters("ACGT", 3_000_000))
    assert min(map(len, genome)) >= PASSAGE_BYTES // 2
    assert max(map(len, genome)) <= 2 * PASSAGE_BYTES


def test_an_edit_leaves_most_later_cuts_in_place():
    text = book(3000)
    before, after = passages(text), passages("A new first line of some length.\n" * 20 + text)
    assert len({*before} & {*after}) > 0.9 * len(before)
