"""This module says which runtimes can use a tokenizer, which settles a tie between two."""

import json

from tokenizer_training.loading.base import BaseTokenizer
from tokenizer_training.loading.baselines import TiktokenTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.sentencepiece_model import SentencePieceTokenizer

TOKENIZERS_1, LLAMA_CPP = "tokenizers 1.0", "llama.cpp"


def list_runtimes(tokenizer: BaseTokenizer) -> list[str]:
    """Name the runtimes that are known to express a tokenizer of this model and pre-tokenizer."""
    if isinstance(tokenizer, TiktokenTokenizer):
        return ["transformers", TOKENIZERS_1, "tiktoken"]
    if isinstance(tokenizer, SentencePieceTokenizer):
        return ["transformers", TOKENIZERS_1, LLAMA_CPP]
    if not isinstance(tokenizer, HFTokenizer):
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
        LLAMA_CPP: is_bpe and steps == ["ByteLevel"],
    }
    return [runtime for runtime, supported in is_supported.items() if supported]
