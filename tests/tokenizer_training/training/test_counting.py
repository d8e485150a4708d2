from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.characters import each_character_in_context, tricky_text
from tests.support.texts import any_text
from tokenizer_training.training import counting
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.profiles import PROFILES

DOMAIN_TEXT = st.text(" \n\t\xa0\x1cab1'.[]Cl_(=%AG-日のカー", max_size=60)


def pre_tokens(texts, algorithm):
    normalizer, pre_tokenizer = algorithm.normalizer(), algorithm.pre_tokenizer(for_training=True)
    normalized = [normalizer.normalize_str(text) if normalizer else text for text in texts]
    return Counter(word for text in normalized for word, _ in pre_tokenizer.pre_tokenize_str(text))


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(
    ("name", "style", "has_marks"),
    [("bpe", "lossless", False), ("wordpiece", "lossless", True), ("unigram", "classic", False)],
)
@settings(max_examples=25)
@given(texts=st.lists(any_text | tricky_text | DOMAIN_TEXT, max_size=4))
@example(texts=[":\U0002cea2 a", "\U000323b00", "a\uffffb"])  # Two are new in Unicode 17.
def test_counting_finds_the_words_that_the_tokenizer_will_see(
    profile, name, style, has_marks, texts
):
    algorithm = ALGORITHMS[name](style, profile, has_marks=has_marks)
    expected = pre_tokens(texts, algorithm)
    assert counting.count_pre_tokens(texts, algorithm) == expected
    assert counting._count_with_tokenizers(texts, algorithm) == expected


def test_no_fragment_ends_inside_white_space_of_any_kind():
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace() or code == 0x180E]
    texts = [f"a{space} \n b{space}" for space in spaces] + [f" {space}x" for space in spaces]
    algorithm = BPE("lossless", "text")
    assert counting._count_with_tokenizers(texts, algorithm) == pre_tokens(texts, algorithm)


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_a_passage_of_one_long_run_is_counted(profile):
    texts = [run * (16_384 // len(run)) + "é" for run in (" ", "\n ", "C", "[C]", "[", "1", "日")]
    algorithm = BPE("lossless", profile, has_marks=True)
    assert counting.count_pre_tokens(texts, algorithm) == pre_tokens(texts, algorithm)


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["text", "code", "cjk", "qwen35"])
def test_every_character_is_cut_in_the_same_way(profile):
    algorithm, texts = BPE("lossless", profile, has_marks=True), each_character_in_context()
    if profile == "cjk":
        texts = [text.replace("1", "日").replace("!", "カ") for text in texts]
    assert counting.count_pre_tokens(texts, algorithm) == pre_tokens(texts, algorithm)
