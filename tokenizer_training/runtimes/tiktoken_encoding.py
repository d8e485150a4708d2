"""This module turns a tokenizer into the ranks, pattern and special tokens of tiktoken."""

from dataclasses import dataclass
from itertools import pairwise

from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.byte_alphabet import BYTE_ALPHABET, from_byte_level
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.runtimes import llama_cpp
from tokenizer_training.runtimes.byte_level import (
    UnsupportedError,
    require_byte_level_bpe,
    split_patterns,
)
from tokenizer_training.training.profiles import BLOOM_PATTERN, GPT2_PATTERN_WITH_MARKS, PROFILES

_PATTERNS_THAT_MATCH_ALL_TEXT = {
    *(*llama_cpp.PATTERNS, GPT2_PATTERN_WITH_MARKS),
    *(profile.pattern for profile in PROFILES.values()),
} - {BLOOM_PATTERN, r"\p{N}"}


@dataclass(frozen=True)
class TiktokenEncoding:
    """These are the arguments of `tiktoken.Encoding`."""

    pat_str: str
    mergeable_ranks: dict[bytes, int]
    special_tokens: dict[str, int]


def single_pattern(pre_tokenizer: PreTokenizer | None) -> str:
    """Return the one pattern that cuts text as the pre-tokenizer does, or raise."""
    pattern, *others = split_patterns(pre_tokenizer) or [r"[\s\S]+"]
    if others:
        raise UnsupportedError("its pre-tokenizer applies several patterns, and tiktoken only one")
    if pattern in _PATTERNS_THAT_MATCH_ALL_TEXT:
        return pattern
    # tiktoken drops the text between matches, where `tokenizers` makes a word of it.
    return rf"(?:{pattern})|(?:(?!{pattern})[\s\S])+"


def to_encoding(tokenizer: HFTokenizer) -> TiktokenEncoding:
    """Return the tokenizer as tiktoken takes it, or raise `UnsupportedError`."""
    require_byte_level_bpe(tokenizer)
    pattern = single_pattern(tokenizer.backend.pre_tokenizer)
    added, vocabulary = tokenizer.backend.get_added_tokens_decoder(), tokenizer.backend.get_vocab()
    if plain := [token.content for token in added.values() if not token.special]:
        raise UnsupportedError(f"{plain[0]!r} is an added token, but not a special one")
    if missing := sum(byte not in vocabulary for byte in BYTE_ALPHABET):
        raise UnsupportedError(f"it has no token for {missing} of the 256 bytes")
    merged = dict.fromkeys(vocabulary[left + right] for left, right in tokenizer.merges)
    if any(earlier > later for earlier, later in pairwise(merged)):
        raise UnsupportedError("its ids are not in the order of its merges, and ranks must be")
    ids = sorted((token_id, token) for token, token_id in vocabulary.items())
    return TiktokenEncoding(
        pattern,
        {from_byte_level(token): token_id for token_id, token in ids if token_id not in added},
        {token.content: token_id for token_id, token in added.items()},
    )


def choose_profile(profile: str, has_marks: bool) -> str:
    """Return the profile with one pattern that best suits text of the given profile."""
    return "chemistry" if profile == "smiles" else profile
