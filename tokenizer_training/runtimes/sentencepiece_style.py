"""Take apart a BPE on characters with byte fallback, as Llama 2, Mistral and Gemma have."""

from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.runtimes.byte_level import (
    UnsupportedError,
    list_steps,
    require_no_stripping,
)

UNMERGED_SCORE = -1e9


def is_sentencepiece_style(tokenizer: HFTokenizer) -> bool:
    """Return whether it is a BPE that falls back on bytes for the characters that it lacks."""
    return tokenizer.algorithm == "bpe" and bool(tokenizer.fallback_bytes)


def require_only_spaces_marked(tokenizer: HFTokenizer) -> None:
    """Raise unless all that happens to a text before the merges is that its spaces become `▁`."""
    require_no_stripping(tokenizer)
    backend = tokenizer.backend
    for step in (*list_steps(backend.normalizer), *list_steps(backend.pre_tokenizer)):
        match step:
            case {"type": "Prepend", "prepend": "▁"} | {"type": "Metaspace", "replacement": "▁"}:
                pass
            case {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}:
                pass
            case {"type": "Split", "pattern": {"String": " "}}:
                pass  # No space is left by then.
            case _:
                raise UnsupportedError(f"it has a {step['type']} step of its own")


def adds_space(tokenizer: HFTokenizer) -> bool:
    """Return whether it puts a space before a text."""
    return tokenizer.pre_tokenize("a")[0].startswith("▁")


def merge_scores(tokenizer: HFTokenizer) -> dict[str, float]:
    """Score each token so that always making the one of highest score follows the merges."""
    ranked = reversed([*enumerate(tokenizer.merges)])  # A token's first merge counts.
    return {left + right: -float(rank) for rank, (left, right) in ranked}
