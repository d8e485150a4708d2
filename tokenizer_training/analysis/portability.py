"""This module says which runtimes can use a tokenizer, which settles a tie between two."""

import json

from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import to_hf_tokenizer
from tokenizer_training.loading.base import BaseTokenizer

TOKENIZERS_1 = "tokenizers 1.0"


def list_runtimes(tokenizer: BaseTokenizer) -> list[str]:
    """Name the runtimes that can express the tokenizer, judging by its model and pre-tokenizer."""
    try:
        tokenizer = to_hf_tokenizer(tokenizer)
    except UserError:
        return []
    pre_tokenizer = tokenizer.backend.pre_tokenizer
    config = json.loads(pre_tokenizer.__getstate__()) if pre_tokenizer else {}
    steps = [step["type"] for step in config.get("pretokenizers", [config]) if step]
    is_bpe, is_byte_level = tokenizer.algorithm == "bpe", "ByteLevel" in steps
    is_supported = {
        "transformers": True,
        TOKENIZERS_1: is_bpe or not is_byte_level,
        # An encoding of tiktoken has one pattern, and llama.cpp has only its built-in ones.
        "tiktoken": is_bpe and is_byte_level and steps.count("Split") <= 1,
        "llama.cpp": is_bpe and steps == ["ByteLevel"],
    }
    return [runtime for runtime, supported in is_supported.items() if supported]
