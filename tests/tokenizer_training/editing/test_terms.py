import random

import pytest
from tokenizers import Tokenizer

from tests.support import bases
from tests.support.texts import HOSTILE, sentences
from tokenizer_training.analysis.varied_text import EXAMPLES
from tokenizer_training.editing.terms import add_terms, changes_other_words, find_changed_words
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer

TINY = {
    "gpt2": bases.byte_level,
    "roberta": lambda: bases.byte_level(add_prefix_space=True),
    "qwen": lambda: bases.byte_level(bases.QWEN_PATTERN),
    "xlm-r": bases.unigram,
    "llama": bases.sentencepiece_style,
}
PUBLISHED = "HuggingFaceTB/SmolLM2-135M", "google-bert/bert-base-uncased", "google-t5/t5-small"


@pytest.fixture(
    scope="module", params=[*TINY, *(pytest.param(n, marks=pytest.mark.slow) for n in PUBLISHED)]
)
def base(request):
    if request.param in TINY:
        return HFTokenizer.wrap(request.param, TINY[request.param](), {})
    return load_hf_tokenizer(request.getfixturevalue("hub_tokenizer")(request.param))


@pytest.fixture(scope="module")
def extension(base):
    extension, skipped = add_terms(base, bases.TERMS, True)
    assert not skipped
    return extension


def tiny(name="gpt2"):
    return HFTokenizer.wrap(name, TINY[name](), {})


def test_each_term_is_one_token_at_the_start_and_after_a_space(base, extension):
    saved = Tokenizer.from_str(extension.tokenizer.backend.to_str())
    assert base.backend.get_vocab().items() <= saved.get_vocab().items()
    before = len(base.encode(["it was"])[0])
    for term in bases.TERMS:
        alone, after = (saved.encode(t, add_special_tokens=False) for t in (term, f"it was {term}"))
        assert (len(alone), len(after)) == (1, before + 1), term
        if base.algorithm == "bpe":
            assert saved.decode(after.ids).lstrip() == f"it was {term}"
    assert saved.decode(saved.encode("heart attack").ids).lstrip() == "heart attack"


def test_text_without_a_new_token_is_cut_and_decoded_as_before(base, extension):
    rng, pieces = random.Random(0), [*bases.TERMS, *"   \n-('1s_é糖", "heart", "attack", "COVID"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(1500)]
    texts += [*EXAMPLES.values(), HOSTILE, *sentences(50, 3)]
    new = extension.tokenizer
    for text, before, after in zip(texts, base.encode(texts), new.encode(texts), strict=True):
        if max(after, default=0) < base.vocab_size:
            assert (after, new.decode([after])) == (before, base.decode([before])), text
        elif base.algorithm == "bpe":
            assert new.decode([after]) == base.decode([before]), text


def test_a_byte_level_bpe_changes_no_other_word():
    extension, _ = add_terms(base := tiny(), ["ACE", "heart attack", "metformin"], True)
    others = ["PLACE ACES", "metformins", "heart attacks", "sweetheart attack", "heart, attack"]
    assert extension.tokenizer.encode(others) == base.encode(others)
    assert len(extension.tokens) == 6 and not changes_other_words(extension, ["ACE"])


@pytest.mark.parametrize("before", ["End.\n\n", "End.\n\n\n", "x   ", "1\n\n  "])
def test_the_white_space_before_a_term_keeps_its_tokens(base, extension, before):
    for term in ("heart attack", "HbA1c"):
        old, new = (
            each.pre_tokenize(before + text)[:-1]
            for each, text in ((base, "heart"), (extension.tokenizer, term))
        )
        assert new == old


def test_a_term_does_not_start_after_an_apostrophe():
    extension, _ = add_terms(base := tiny(), ["t cell"], True)
    assert extension.tokenizer.encode(["don't cell"]) == base.encode(["don't cell"])


@pytest.mark.parametrize("name", ["gpt2", "qwen"])
@pytest.mark.parametrize("text", ["(heart attack)", "他有糖尿病和高血压", "使用HbA1c检测"])
def test_a_term_is_found_beside_brackets_and_in_text_without_spaces(name, text):
    extension, _ = add_terms(base := tiny(name), ["heart attack", "糖尿病", "HbA1c"], True)
    (ids,) = extension.tokenizer.encode([text])
    assert sum(token_id >= base.vocab_size for token_id in ids) == 1
    assert changes_other_words(extension, ["糖尿病"])


def test_with_its_own_rules_a_bpe_gets_merges_and_the_changed_words_are_found():
    terms = ["metformin", "heart attack", "<|im_end|>", "x" * 101]
    extension, skipped = add_terms(base := tiny(), terms, False)
    assert [(each.term, each.reason) for each in skipped] == [
        ("heart attack", "the pre-tokenizer cuts it"),
        ("<|im_end|>", "it spells a special token"),
        ("x" * 101, "it is too long"),
    ]
    new = extension.tokenizer
    assert new.backend.pre_tokenizer.__getstate__() == base.backend.pre_tokenizer.__getstate__()
    assert [*map(len, new.encode(["metformin", " metformin"]))] == [1, 1]
    assert find_changed_words(extension, terms, ["metformin, metformins, xyz"]) == ["metformins"]


def test_a_token_that_no_merge_makes_stays_unused():
    backend = bases.byte_level()
    config = backend.to_str().replace('"vocab":{', '"vocab":{"zzq":403,')
    base = HFTokenizer.wrap("base", Tokenizer.from_str(config), {})
    extension, skipped = add_terms(base, ["metformin"], True)
    assert not skipped and len(extension.tokenizer.encode(["zzq"])[0]) > 1


def test_a_second_list_keeps_the_first(base, extension):
    again, skipped = add_terms(extension.tokenizer, ["renal failure", "heart attack risk"], True)
    terms = "heart attack", "heart attack risk", "renal failure"
    assert not skipped and [*map(len, again.tokenizer.encode(terms))] == [1, 1, 1]
