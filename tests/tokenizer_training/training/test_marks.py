import json
import unicodedata

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, pre_tokenizers

import subwordlab
from subwordlab import TokenizerOptions
from tests.support.texts import INPUTS, any_text, letters, sentences
from tokenizer_training.byte_alphabet import BYTE_ALPHABET, from_byte_level, to_byte_level
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import TrainingData
from tokenizer_training.training.options import DEFAULT_ALGORITHMS
from tokenizer_training.training.profiles import (
    GPT2_PATTERN,
    GPT2_PATTERN_WITH_MARKS,
    PROFILES,
    has_marks,
)

WORDS = {
    "Hindi": "किताबें",
    "Bengali": "বাংলাদেশ",
    "Tamil": "புத்தகங்கள்",
    "Malayalam": "അവന്\u200d",
    "Sinhala": "ශ්\u200dරී",
    "Thai": "ที่นี่",
    "Khmer": "ខ្មែរ",
    "Burmese": "မြန်မာ",
    "Tibetan": "སྐྱེས",
    "Arabic": "كِتَابٌ",
    "Hebrew": "שָׁלוֹם",
    "Persian": "می\u200cخواهم",
    "Vietnamese": unicodedata.normalize("NFD", "tiếng"),
    "Japanese": unicodedata.normalize("NFD", "ガイド"),
}
MARK = regex.compile(r"[\p{M}\u200c\u200d]")


def word_starts(algorithm, text):
    return [start for _, (start, _) in algorithm.pre_tokenizer().pre_tokenize_str(text)]


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", DEFAULT_ALGORITHMS)
def test_no_profile_cuts_a_letter_from_its_marks(name, profile):
    algorithm = ALGORITHMS[name]("lossless", profile, has_marks=True)
    # WordPiece caps the length of a word, which must not fall before a mark either.
    text = " ".join([*WORDS.values(), "x" + "ที่" * 200, "it's\u0301"])
    if profile == "qwen35":  # This published pattern cuts before a joiner, and after 's.
        text = text.removesuffix("\u0301").replace("\u200c", "").replace("\u200d", "")
    assert [start for start in word_starts(algorithm, text) if MARK.match(text[start])] == []


@pytest.mark.parametrize("profile", ["text", "code", "cjk", "chemistry"])
@pytest.mark.parametrize("word", WORDS.values(), ids=WORDS)
def test_a_word_with_marks_is_one_word(word, profile):
    assert has_marks([word])
    assert word_starts(ALGORITHMS["bpe"]("lossless", profile, has_marks=True), f" {word}") == [0]


@given(text=any_text | st.text("'stre vmld1.\n", max_size=30))
def test_text_without_marks_is_cut_as_gpt2_cuts_it(text):
    text = MARK.sub("", text)
    gpt2, widened = (
        pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str(text)
        for pattern in (GPT2_PATTERN, GPT2_PATTERN_WITH_MARKS)
    )
    assert widened == gpt2


def test_emoji_and_composed_accents_are_no_reason_to_leave_gpt2s_pattern():
    assert not has_marks(["café tiếng 👩\u200d👩\u200d👧 ❤\ufe0f ℹ\ufe0f 1\ufe0f\u20e3"])


def test_hindi_words_are_whole_tokens(tmp_path):
    result = subwordlab.train_tokenizers(INPUTS / "hindi.txt", out=tmp_path, vocab_size=512)
    assert all(tokenizer.keeps_marks for tokenizer in result.tokenizers)
    assert subwordlab.show("किताब पानी", tokenizers=tmp_path / "bpe-512").results[0].tokens == [
        "किताब",
        " पानी",
    ]
    assert "kept with their letters" in (tmp_path / "bpe-512/README.md").read_text()


def test_a_little_hindi_in_an_english_corpus_is_enough(tmp_path):
    corpus = [*sentences(1500), "किताब " * 30]
    subwordlab.train_tokenizers(corpus, out=tmp_path, vocab_size=1200, holdout=0)
    results = subwordlab.show(" किताब", tokenizers=tmp_path).results
    assert [result.tokens for result in results] == [[" किताब"]] * 3


@pytest.mark.parametrize(("language", "least"), [("hin", 6.9), ("tam", 8.8), ("tha", 6.6)])
def test_real_text_with_marks(corpora, tmp_path, language, least):
    corpus, options = corpora / f"parallel/{language}.txt", {"algorithm": "bpe", "vocab_size": 2048}
    subwordlab.train_tokenizers(corpus, out=tmp_path, options=TokenizerOptions(**options))
    (result,) = subwordlab.compare(corpus, tokenizers=tmp_path).results
    assert result.bytes_per_token >= least


def test_real_english_keeps_gpt2s_own_pattern(corpora, tmp_path):
    options = TokenizerOptions(algorithm="bpe", vocab_size=2048)
    subwordlab.train_tokenizers(corpora / "parallel/eng.txt", out=tmp_path, options=options)
    saved = json.loads(Tokenizer.from_file(str(tmp_path / "bpe-2048/tokenizer.json")).to_str())
    assert saved["pre_tokenizer"]["use_regex"] is True


def test_no_bpe_token_joins_part_of_a_character_to_another(tmp_path):
    # Every Thai letter starts with the same byte, which plain BPE merges onto the one before it.
    corpus = [letters("กขคงจชมนรสัิี่้", 30, seed) + " a\0b 天 😀" for seed in range(300)]
    for name, sizes in {"alone": [300], "both": [300, 700]}.items():
        subwordlab.train_tokenizers(corpus, out=tmp_path / name, algorithm="bpe", vocab_size=sizes)
    alone, both = (tmp_path / name / "bpe-300/tokenizer.json" for name in ("alone", "both"))
    assert alone.read_bytes() == both.read_bytes()
    tokenizer = Tokenizer.from_file(str(tmp_path / "both/bpe-700/tokenizer.json"))
    assert tokenizer.get_vocab_size() == 700
    for token in tokenizer.get_vocab(with_added_tokens=False):
        text = from_byte_level(token).decode(errors="replace")
        assert text == "\ufffd" or "\ufffd" not in text
        assert [found.value for found in tokenizer.model.tokenize(token)] == [token]


@pytest.mark.parametrize(("count", "by_characters"), [(1, False), (20, True)])
def test_one_quoted_word_with_marks_leaves_the_merges_byte_level(count, by_characters):
    words = [(to_byte_level(" the"), 10_000), (to_byte_level("กี่ขี่"), count)]
    data = TrainingData(words, BYTE_ALPHABET, {300: []})
    (model,) = ALGORITHMS["bpe"]("lossless", "text", has_marks=True).train(data).values()
    texts = [from_byte_level(t).decode(errors="replace") for t in Tokenizer(model).get_vocab()]
    assert all(text == "\ufffd" or "\ufffd" not in text for text in texts) == by_characters
