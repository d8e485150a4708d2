"""Tokens that span words save tokens, and change nothing else about any kind of BPE."""

import json
import random
from functools import cache

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.support import bases
from tests.support.texts import HARD_STRINGS, phrases, sentences
from tokenizer_training.analysis.varied_text import EXAMPLES
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.editing.extension import Extender, find_phrase_obstacle
from tokenizer_training.editing.patterns import has_phrases
from tokenizer_training.editing.terms import add_terms
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.tiktoken_file import PATTERNS
from tokenizer_training.training.profiles import LLAMA3_PATTERN

WHOLE_WORDS = " zzq", "zzq", " Zürich", " zz't", ".zq"
TERMS = "heart attack", "metformin", "café au lait", "COVID-19"


def with_whole_words(pattern):
    """Return a BPE like Llama 3's, which takes a word whole even if no merge makes it."""
    config = json.loads(bases.byte_level(pattern).to_str())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    model, added = config["model"], config["added_tokens"]
    model["vocab"] |= {as_bytes(word)[0][0]: i for i, word in enumerate(WHOLE_WORDS, 400)}
    model["ignore_merges"], config["normalizer"] = True, None
    config["added_tokens"] = [token | {"id": token["id"] + len(WHOLE_WORDS)} for token in added]
    return Tokenizer.from_str(json.dumps(config))


def metaspace(split, fuses=False):
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    alphabet = sorted({*"".join([*TERMS, *WHOLE_WORDS]).replace(" ", "")})
    settings = {"special_tokens": ["<unk>"], "initial_alphabet": alphabet, "show_progress": False}
    backend.train_from_iterator(sentences(300), trainers.BpeTrainer(vocab_size=200, **settings))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=split)
    decoder = decoders.Metaspace(prepend_scheme="first", split=split)
    backend.decoder = decoders.Sequence([decoder, decoders.Fuse()]) if fuses else decoder
    return backend


TINY = {
    "gpt2": bases.byte_level,
    "prefix-space": lambda: bases.byte_level(add_prefix_space=True),
    "llama3": lambda: with_whole_words(LLAMA3_PATTERN),
    "o200k": lambda: with_whole_words(PATTERNS["o200k_base"]),
    "metaspace": lambda: metaspace(split=True),
    "metaspace-unsplit": lambda: metaspace(split=False, fuses=True),
    "llama2": bases.sentencepiece_style,
}
each_base = pytest.mark.parametrize("name", TINY)


@cache
def tiny(name):
    return HFTokenizer.wrap(name, TINY[name](), {})


def extend(base, texts, with_phrases, count=40):
    extender = Extender.learn(base, read_corpora([texts])[0], count, phrases=with_phrases)
    return extender.extend(count).tokenizer


@cache
def extended(name):
    return extend(tiny(name), phrases(200), True)


@cache
def tricky_texts():
    rng = random.Random(0)
    words = [*WHOLE_WORDS, *TERMS, "heart", "attack", "attacks", "Ka", "ka", "lo", "mi", "'s", "x"]
    pieces = [*words, *(f" {word}" for word in words), *"   \n\t.,(1é\u0301糖▁", *phrases(3)]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(1500)]
    return [*texts, *EXAMPLES.values(), *HARD_STRINGS, *phrases(20, 1), *sentences(20, 1)]


def assert_only_new_tokens_differ(base, new):
    texts = tricky_texts()
    saved = HFTokenizer.wrap("saved", Tokenizer.from_str(new.backend.to_str()), {})
    old_rows, new_rows = base.encode(texts), saved.encode(texts)
    assert saved.decode(new_rows) == saved.decode(old_rows) == base.decode(old_rows)
    rows = zip(texts, old_rows, new_rows, strict=True)
    without = [row for row in rows if max(row[2], default=0) < base.vocab_size]
    assert len(without) > 100
    assert [text for text, before, after in without if before != after] == []


def new_phrases(base, new):
    """Return the new merges that cross a space."""
    merges = (map(new.readable, merge) for merge in new.merges[len(base.merges) :])
    return [(left, right) for left, right in merges if left[-1].isalpha() and right[0] in " ▁"]


@each_base
def test_phrases_save_more_than_words_do(name):
    base, new, held_out = tiny(name), extended(name), phrases(50, 1)
    words = extend(base, phrases(200), False)
    assert [*map(has_phrases, (base, words, new))] == [False, False, True]
    assert find_phrase_obstacle(base) is None and new.vocab_size == base.vocab_size + 40
    assert new_phrases(base, new) and not new_phrases(base, words)
    with_words, with_phrases = (sum(map(len, each.encode(held_out))) for each in (words, new))
    assert with_phrases < 0.9 * with_words


@each_base
def test_text_without_a_new_token_keeps_its_ids_and_all_text_decodes_as_before(name):
    assert_only_new_tokens_differ(tiny(name), extended(name))


@each_base
@pytest.mark.parametrize("with_phrases", [False, True])
@pytest.mark.parametrize("first", ["phrases", "terms"])
def test_an_extended_base_can_be_extended_again(name, first, with_phrases):
    base = extended(name) if first == "phrases" else add_terms(tiny(name), TERMS, True)[0].tokenizer
    again = extend(base, [text.replace("a", "o") for text in phrases(200)], with_phrases, 60)
    assert_only_new_tokens_differ(base, again)
    assert bool(new_phrases(base, again)) == with_phrases
    assert has_phrases(again) == (with_phrases or first == "phrases")


@pytest.mark.parametrize("name", ["gpt2", "llama3", "metaspace"])
def test_a_term_is_one_token_in_a_base_with_phrases(name):
    extension, skipped = add_terms(base := extended(name), TERMS, True)
    assert not skipped
    for term in TERMS:
        (ids,) = extension.tokenizer.encode([f"ka lo {term} mi"])
        assert term in [text.strip() for text in extension.tokenizer.decode([[i] for i in ids])]
    assert_only_new_tokens_differ(base, extension.tokenizer)


@pytest.mark.slow
@each_base
def test_a_megabyte_of_words_without_punctuation_encodes(name):
    text = " ".join(phrases(200) * 150).lower().replace(".", "")[:1_000_000].rstrip()
    assert len(text) > 999_000
    assert extended(name).decode(extended(name).encode([text]))[0].lstrip() == text


def test_a_tokenizer_that_cannot_have_phrases_says_why():
    drops_spaces = Tokenizer(models.BPE({"a": 0}, []))
    drops_spaces.pre_tokenizer = pre_tokenizers.Whitespace()
    for backend, reason in [(bases.unigram(), "only a BPE"), (drops_spaces, "keep the spaces")]:
        assert reason in find_phrase_obstacle(HFTokenizer.wrap("base", backend, {}))
