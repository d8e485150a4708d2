"""Take apart a byte-level BPE, which llama.cpp and tiktoken can both express."""

import json
from typing import Any

from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.profiles import GPT2_PATTERN


class UnsupportedError(Exception):
    """The error of a runtime that cannot express a tokenizer. Its message is a clause on why."""


def require_byte_level_bpe(tokenizer: HFTokenizer) -> None:
    """Raise unless the tokenizer is a plain BPE that changes no text, except by NFC."""
    if tokenizer.algorithm != "bpe":
        raise UnsupportedError(f"it is {type(tokenizer.backend.model).__name__}, not BPE")
    model: Any = tokenizer.backend.model
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        raise UnsupportedError("its tokens mark the edges of words")
    if normalizer_names(tokenizer) not in ([], ["NFC"]):
        raise UnsupportedError("its normalizer changes the text")
    require_no_stripping(tokenizer)


def require_no_stripping(tokenizer: HFTokenizer) -> None:
    """Raise if an added token takes in the spaces around it."""
    added = tokenizer.backend.get_added_tokens_decoder().values()
    if token := next((t for t in added if t.lstrip or t.rstrip), None):
        raise UnsupportedError(f"its token {token.content!r} takes in the spaces around it")


def normalizer_names(tokenizer: HFTokenizer) -> list[str]:
    """Return the type of each step of the tokenizer's normalizer."""
    return [step["type"] for step in list_steps(tokenizer.backend.normalizer)]


def list_steps(component: Any) -> list[dict[str, Any]]:
    """Return the settings of each step of a normalizer or a pre-tokenizer."""

    def flatten(step: dict[str, Any]) -> list[dict[str, Any]]:
        inner = step.get("pretokenizers", step.get("normalizers"))
        return [step] if inner is None else [leaf for item in inner for leaf in flatten(item)]

    return [] if component is None else flatten(json.loads(component.__getstate__()))


def split_patterns(pre_tokenizer: PreTokenizer | None) -> tuple[str, ...]:
    """Return the patterns at whose matches a byte-level pre-tokenizer cuts, in their order."""
    steps, patterns = list_steps(pre_tokenizer), []
    if all(step["type"] != "ByteLevel" for step in steps):
        raise UnsupportedError("it works on characters, not on bytes")
    if steps[-1]["type"] != "ByteLevel":
        raise UnsupportedError("its pre-tokenizer cuts the text again after turning it into bytes")
    for step in steps:
        match step:
            case {"type": "ByteLevel", "add_prefix_space": True} | {"type": "Metaspace"}:
                raise UnsupportedError("it puts a space before each text")
            case {"type": "ByteLevel"}:
                patterns += [GPT2_PATTERN] if step["use_regex"] else []
            case {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}:
                patterns.append(pattern)
            case {
                "type": "Split",
                "pattern": {"Regex": pattern},
                "behavior": "Removed",
                "invert": True,
            }:
                patterns.append(pattern)  # This is how transformers writes a tiktoken pattern.
            case {"type": "Digits", "individual_digits": True}:
                patterns.append(r"\p{N}")
            case _:
                raise UnsupportedError(f"its pre-tokenizer has a {step['type']} step of its own")
    return tuple(patterns)


def has_tokens_without_merges(tokenizer: HFTokenizer) -> bool:
    """Return whether it has tokens that no merge makes, which only `ignore_merges` can give."""
    added = {token.content for token in tokenizer.backend.get_added_tokens_decoder().values()}
    made = {left + right for left, right in tokenizer.merges} | added
    return any(len(token) > 1 and token not in made for token in tokenizer.backend.get_vocab())
