"""This module finds which of llama.cpp's built-in pre-tokenizers a tokenizer has."""

from typing import Any

from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.runtimes.byte_level import (
    UnsupportedError,
    require_byte_level_bpe,
    split_patterns,
    tokens_without_merges,
)
from tokenizer_training.training.profiles import BLOOM_PATTERN, GPT2_PATTERN, QWEN35_PATTERN

_QWEN2_PATTERN = QWEN35_PATTERN.replace(r"[\p{L}\p{M}]", r"\p{L}").replace(r"\p{M}", "")
_LLAMA3_PATTERN = _QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
# A GGUF file holds no pattern, but only one of these names.
_NAMES = {
    (GPT2_PATTERN,): "gpt-2",
    (r"\p{N}", GPT2_PATTERN): "smollm",
    (_QWEN2_PATTERN,): "qwen2",
    (QWEN35_PATTERN,): "qwen35",
    (_LLAMA3_PATTERN,): "dbrx",
    (BLOOM_PATTERN,): "bloom",
}
_NAMES_THAT_IGNORE_MERGES = {"dbrx": "llama-bpe"}
PATTERNS = {pattern for patterns in _NAMES for pattern in patterns}


def pre_tokenizer_name(pre_tokenizer: PreTokenizer | None) -> str:
    """Return llama.cpp's name for a pre-tokenizer, or raise `UnsupportedError`."""
    if (name := _NAMES.get(split_patterns(pre_tokenizer))) is None:
        raise UnsupportedError("its pre-tokenizer is not one that llama.cpp is known to have")
    return name


def find_name(tokenizer: HFTokenizer) -> str:
    """Return the tokenizer's `tokenizer.ggml.pre`, or raise `UnsupportedError`."""
    require_byte_level_bpe(tokenizer)
    name = pre_tokenizer_name(tokenizer.backend.pre_tokenizer)
    if not tokenizer.merges:
        raise UnsupportedError("it has no merges, and llama.cpp needs at least one")
    before, after = tokenizer.added_around_text
    if len(before) > 1 or after not in ([], [tokenizer.role_id("eos")]):
        raise UnsupportedError("it adds more to a text than BOS and EOS")
    model: Any = tokenizer.backend.model
    if not model.ignore_merges:
        return name
    if name not in _NAMES_THAT_IGNORE_MERGES and tokens_without_merges(tokenizer):
        raise UnsupportedError("it has tokens that no merge makes")
    return _NAMES_THAT_IGNORE_MERGES.get(name, name)


def choose_profile(profile: str, has_marks: bool) -> str:
    """Return the profile that llama.cpp has and that best suits text of the given profile."""
    if profile in ("smiles", "selfies", "chemistry", "bloom"):
        return "bloom"
    return "qwen35" if has_marks or profile in ("code", "qwen35") else "text"
