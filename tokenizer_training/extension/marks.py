"""This module widens a pre-tokenizer that cuts letters from their combining marks."""

import json
from collections.abc import Sequence
from typing import Any

import regex
from tokenizers import pre_tokenizers
from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.profiles import GPT2_PATTERN_WITH_MARKS, MARKS, has_marks

# Other runtimes know a pre-tokenizer by its pattern, so a few stray marks do not justify a change.
_MIN_JOINED_SHARE = 0.01
_RUN_OF_LETTERS = regex.compile(r"\\p\{L\}\+")


def keeping_marks(base: HFTokenizer, passages: Sequence[str]) -> PreTokenizer | None:
    """Return a pre-tokenizer that keeps marks with their letters, if the text needs one.

    It cuts text without combining marks exactly as the base's does.
    """
    if base.backend.pre_tokenizer is None or not has_marks(passages):
        return None
    widened = pre_tokenizers.Sequence([])
    config = _widen(json.loads(base.backend.pre_tokenizer.__getstate__()))
    widened.__setstate__(json.dumps(config).encode())
    before, after = (
        sum(len(base.pre_tokenize(passage, pre_tokenizer)) for passage in passages)
        for pre_tokenizer in (None, widened)
    )
    return widened if after < (1 - _MIN_JOINED_SHARE) * before else None


def _widen(step: Any) -> Any:
    match step:
        case {"type": "Sequence", "pretokenizers": steps}:
            return _sequence(*map(_widen, steps))
        case {"type": "Split", "pattern": {"Regex": pattern}}:
            widened = _RUN_OF_LETTERS.sub(lambda _: rf"\p{{L}}[\p{{L}}{MARKS}]*", pattern)
            return step | {"pattern": {"Regex": widened}}
        case {"type": "ByteLevel", "use_regex": True, "add_prefix_space": has_prefix_space}:
            # After the split, ByteLevel would put its space before every word.
            prefix_space = {
                "type": "Metaspace",
                "replacement": " ",
                "prepend_scheme": "always",
                "split": False,
            }
            split = {
                "type": "Split",
                "pattern": {"Regex": GPT2_PATTERN_WITH_MARKS},
                "behavior": "Isolated",
                "invert": False,
            }
            byte_level = step | {"use_regex": False, "add_prefix_space": False}
            return _sequence(*([prefix_space] if has_prefix_space else []), split, byte_level)
    return step


def _sequence(*steps: Any) -> dict[str, Any]:
    """Return the steps as one flat sequence."""
    flat = [inner for step in steps for inner in step.get("pretokenizers", [step])]
    return {"type": "Sequence", "pretokenizers": flat}
