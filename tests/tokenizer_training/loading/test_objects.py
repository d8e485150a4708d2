from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, ByT5Tokenizer

import subwordlab
from tokenizer_training.loading.arguments import load_hf_tokenizer

SAMPLES = Path(__file__).parents[2] / "inputs/tokenizers"
TEXT = "The owl found a map."


def test_a_tokenizers_object_is_copied():
    path = SAMPLES / "dropout.json"
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_truncation(2)
    before = tokenizer.to_str()
    (expected,) = subwordlab.show(TEXT, tokenizers=path).results
    for argument, name in [
        (tokenizer, f"bpe-{tokenizer.get_vocab_size()}"),
        ({"mine": tokenizer}, "mine"),
    ]:
        (result,) = subwordlab.show(TEXT, tokenizers=argument).results
        assert (result.tokenizer, result.ids) == (name, expected.ids)
    first, second = subwordlab.compare([TEXT], tokenizers=[tokenizer, path]).results
    assert first.tokens == second.tokens == len(expected.ids)
    assert subwordlab.explain_merges([TEXT], tokenizer=tokenizer).tokens == expected.tokens
    assert (tokenizer.to_str(), tokenizer.encode_special_tokens) == (before, False)


def test_a_transformers_object_brings_its_roles_and_template(rows, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(SAMPLES / "vocab-txt")
    tokenizer.chat_template = {"default": "{{ messages[0].content }}", "tool_use": "tools"}
    before = tokenizer.backend_tokenizer.to_str()
    assert load_hf_tokenizer(tokenizer).roles["pad"] == "[PAD]"
    result = subwordlab.pretrain(
        rows,
        tokenizer=tokenizer,
        out=tmp_path,
        model=subwordlab.ModelOptions(size="nano"),
        budget=subwordlab.Budget(steps=1),
    )
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert (result.tokenizer, saved.chat_template) == ("vocab-txt", tokenizer.chat_template)
    assert saved.encode(TEXT) == tokenizer.encode(TEXT)
    assert len(saved) == len(tokenizer) + 1  # Only the copy gets an EOS token.
    assert tokenizer.backend_tokenizer.to_str() == before


def with_python_pre_tokenizer():
    tokenizer = Tokenizer(models.BPE({"a": 0}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(object())
    return tokenizer


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (ByT5Tokenizer, "has no backend_tokenizer"),
        (lambda: Tokenizer(models.BPE()), "empty vocabulary"),
        (with_python_pre_tokenizer, "cannot be copied: .*Custom"),
        (lambda: None, "not an object of type NoneType"),
    ],
)
def test_objects_that_cannot_be_used(make, message):
    with pytest.raises(subwordlab.UserError, match=message):
        subwordlab.show("a", tokenizers=make())
