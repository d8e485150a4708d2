"""An extended tokenizer keeps every old id, can reach every new one, and loses nothing more."""

import json

import pytest
import regex
from hypothesis import given
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support import bases
from tests.support.texts import INPUTS, any_text, sentences
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.editing.extension import Extender, count_learnable
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent

HINDI = (INPUTS / "hindi.txt").read_text().splitlines()
TINY = {
    "gpt2-like": bases.byte_level,
    "prefix-space": lambda: bases.byte_level(add_prefix_space=True),
    "qwen-like": lambda: bases.byte_level(bases.QWEN_PATTERN),
    "llama-like": bases.sentencepiece_style,
}
REAL = (
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
)


def learn(base, texts, limit=200):
    return Extender.learn(load_hf_tokenizer(base), read_corpora([texts])[0], limit)


def count(tokenizer, texts):
    return sum(map(len, tokenizer.encode(texts)))


@pytest.mark.parametrize("name", [*TINY, *REAL])
def test_old_ids_stay_and_each_new_token_is_reachable(name, hub_tokenizer):
    texts = bases.greek(600)
    extension = learn(TINY[name]() if name in TINY else hub_tokenizer(name), texts).extend(120)
    base, extended = extension.base, extension.tokenizer
    assert base.backend.get_vocab().items() <= extended.backend.get_vocab().items()
    assert extended.special_tokens == base.special_tokens
    before, after = (json.loads(tokenizer.backend.to_str()) for tokenizer in (base, extended))
    assert {**after, "model": None} == {**before, "model": None}
    new_ids = range(base.vocab_size, base.vocab_size + 120)
    assert sorted({*extended.backend.get_vocab().values()})[-120:] == [*new_ids]
    used = {i for row in extended.encode(texts) for i in row}
    for token_id in {*new_ids} - used:  # BPE may use it only as a step toward longer tokens.
        pieces = extended.backend.model.tokenize(extended.backend.id_to_token(token_id))
        assert (extended.algorithm, [piece.id for piece in pieces]) == ("bpe", [token_id])
    held_out = bases.greek(100, seed=1)
    assert extended.decode(extended.encode(held_out)) == (
        held_out if "t5" in name else base.decode(base.encode(held_out))
    )
    assert "t5" in name or count(extended, held_out) < 0.85 * count(base, held_out)
    assert count(extended, sentences(100, 1)) <= count(base, sentences(100, 1))


@pytest.mark.parametrize("name", TINY)
def test_a_new_tokens_pieces_spell_it(name):
    extension = learn(TINY[name](), bases.greek(300)).extend(80)
    ids = [[i] for i in range(extension.base.vocab_size, extension.tokenizer.vocab_size)]
    assert extension.base.decode(extension.base_pieces()) == extension.tokenizer.decode(ids)


def test_merges_continue_from_the_bases_own_tokens_in_order_of_frequency():
    backend = Tokenizer(models.BPE({"a": 0, "b": 1, "c": 2, "bc": 3}, [("b", "c")]))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    extender = learn(backend, ["abc " * 120 + "ab " * 30 + "abcabc ca"])
    # A fresh BPE would merge a with b first, and its `abc` could then never be reached.
    found = [(token.merge, token.count) for token in extender.candidates]
    assert found == [(("a", "bc"), 122), (("a", "b"), 30)]
    assert [count_learnable(extender.candidates, scale) for scale in (0.1, 0.5, 1)] == [0, 1, 2]


def test_without_a_pre_tokenizer_no_token_crosses_a_space_or_joins_digits():
    tokens = learn(bases.sentencepiece_style(), bases.with_numbers(400), 400).extend(400).tokens
    assert len(tokens) == 400
    assert [t.text for t in tokens if "▁" in t.text[1:] or any(map(str.isdigit, t.text))] == []


def test_a_character_of_one_byte_keeps_the_id_of_that_byte():
    extension = learn(
        bases.sentencepiece_style(), [f"{row}\n\t{row}" for row in bases.greek(300)]
    ).extend(50)
    assert extension.tokenizer.encode(["Ka\n\tlo"]) == extension.base.encode(["Ka\n\tlo"])


def test_text_that_spells_a_special_token_does_not_make_a_second_one():
    base = bases.byte_level(r"\S+|\s+")
    extended = learn(base, [f"{row} <|im_end|> x<|im_end" for row in bases.greek(200)]).extend(150)
    assert len(extended.tokenizer.backend.get_vocab()) == 403 + 150
    assert extended.tokenizer.encode(["<|im_end|>"], allow_special=True) == [[402]]


@pytest.mark.parametrize("name", ["gpt2-like", "prefix-space", "qwen-like"])
def test_marks_stay_with_their_letters_and_other_text_is_cut_as_before(name):
    extension = learn(TINY[name](), HINDI).extend(100)
    base, extended = extension.base, extension.tokenizer
    assert (len(base.pre_tokenize("किताब")) > 2, len(extended.pre_tokenize("किताब"))) == (True, 1)

    @given(any_text)
    def check(text):
        assert extended.decode(extended.encode([text])) == base.decode(base.encode([text]))
        if not regex.search(r"[\p{M}\u200c\u200d]", text):
            assert extended.pre_tokenize(text) == base.pre_tokenize(text)

    check()


def test_a_stray_mark_leaves_the_pre_tokenizer_alone():
    extender = learn(bases.byte_level(), [*sentences(300), "cafe\u0301s"])
    assert extender.pre_tokenizer is None


def test_a_word_level_tokenizer_is_refused():
    with pytest.raises(UserError, match="only BPE, Unigram and WordPiece"):
        learn(Tokenizer(models.WordLevel({"a": 0}, "a")), sentences(20))


def test_smollm2_on_greek_and_hindi(corpora, hub_tokenizer):
    base = load_hf_tokenizer(hub_tokenizer("HuggingFaceTB/SmolLM2-135M"))
    english = (corpora / "parallel/eng.txt").read_text().splitlines()[:300]
    for language, max_share in (("ell", 0.56), ("hin", 2.35 / 5.4)):
        splits = read_splits([corpora / f"parallel/{language}.txt"], None, None, silent)
        extended = Extender.learn(base, splits.train, 500).extend(500).tokenizer
        held_out = [chunk.text for chunk in splits.test.chunks()]
        assert count(extended, held_out) <= max_share * count(base, held_out)
        assert count(extended, english) <= count(base, english)
