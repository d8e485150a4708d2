"""Express a tokenizer as llama.cpp or tiktoken takes it, or say why a runtime cannot use it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import regex
from tokenizers import Tokenizer, pre_tokenizers
from tokenizers.pre_tokenizers import ByteLevel, PreTokenizer

from tokenizer_training.analysis.varied_text import varied_text
from tokenizer_training.byte_alphabet import BYTE_ALPHABET, from_byte_level
from tokenizer_training.editing.patterns import has_phrases, spanning_words
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.baselines import TiktokenTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.sentencepiece_model import SentencePieceTokenizer
from tokenizer_training.loading.tiktoken_file import PATTERNS, TiktokenSettings
from tokenizer_training.runtimes.byte_level import (
    UnsupportedError,
    has_tokens_without_merges,
    list_steps,
    require_byte_level_bpe,
    split_patterns,
)
from tokenizer_training.runtimes.sentencepiece_style import (
    is_sentencepiece_style,
    require_only_spaces_marked,
)
from tokenizer_training.training.algorithms.base import Algorithm, isolate
from tokenizer_training.training.profiles import (
    BLOOM_PATTERN,
    DIGIT_RULES,
    GPT2_PATTERN,
    GPT2_PATTERN_WITH_MARKS,
    LLAMA3_PATTERN,
    PROFILES,
    QWEN2_PATTERN,
    QWEN35_PATTERN,
)

TOKENIZERS_1, TIKTOKEN, LLAMA_CPP = "tokenizers 1.0", "tiktoken", "llama.cpp"
SPANS_WORDS = "its tokens span words, which none of llama.cpp's patterns allows"
# This differs from Llama 3's only in keeping the white space at the end of a text in one word.
_CL100K_PATTERN = PATTERNS["cl100k_base"]
_SPACE_AFTER_LINE_END = re.compile(r"\s*[\r\n][^\S\r\n]+")
# A GGUF file holds no pattern, but only one of these names.
_GGUF_NAMES = {
    (GPT2_PATTERN,): "gpt-2",
    (r"\p{N}", GPT2_PATTERN): "smollm",
    (QWEN2_PATTERN,): "qwen2",
    (QWEN35_PATTERN,): "qwen35",
    (LLAMA3_PATTERN,): "dbrx",
    (_CL100K_PATTERN,): "dbrx",
    (BLOOM_PATTERN,): "bloom",
}
_NAMES_THAT_IGNORE_MERGES = {"dbrx": "llama-bpe"}
_PATTERNS_THAT_MATCH_ALL_TEXT = {
    GPT2_PATTERN_WITH_MARKS,
    *(pattern for patterns in _GGUF_NAMES for pattern in patterns),
    *(profile.pattern for profile in PROFILES.values()),
} - {BLOOM_PATTERN, r"\p{N}"}
_OUR_PATTERNS = {p.pattern for p in PROFILES.values() if not (p.atoms or p.is_published)}
_OUR_PATTERNS |= {GPT2_PATTERN, GPT2_PATTERN_WITH_MARKS}
_OUR_PATTERNS |= {spanning_words(p, after=end) for p in _OUR_PATTERNS if p for end in ("", ",")}
# These edits make each of those stop at a digit as it does at the end of the text.
_STOPPING_AT_DIGITS = {
    r"| ?\p{N}+": "",
    r"\p{N}_]*": "_]*",
    r"\p{Han}": r"[\p{Han}&&\P{N}]",
    r"[^\sA-Za-z]": r"[^\sA-Za-z\p{N}]",
    r"(?!\S)": r"(?![^\s\p{N}])",
}
# A recommendation asks about each tokenizer several times, and an answer reads all its merges.
_known_obstacles = WeakKeyDictionary[HFTokenizer, dict[str, str | None]]()


@dataclass(frozen=True)
class Runtime:
    """A runtime that `--runtime` takes. Its functions raise `UnsupportedError` to refuse."""

    express: Callable[[HFTokenizer], object]
    express_pre_tokenizer: Callable[[PreTokenizer], object]


def find_refusal(algorithm: Algorithm, runtimes: Sequence[str]) -> str | None:
    """Say why one of the runtimes cannot express an algorithm's pre-tokenizer, if one cannot."""
    for name in runtimes:
        try:
            RUNTIMES[name].express_pre_tokenizer(algorithm.pre_tokenizer())
        except UnsupportedError as error:
            return f"{name} could not use this tokenizer, because {error}"
    return None


def nearest_profile(algorithm: Algorithm, runtimes: Sequence[str]) -> str:
    """Return the profile nearest to an algorithm's that all the runtimes take with its digits."""
    others = ["qwen35" if algorithm.profile == "code" else "text"]
    others = ["chemistry", "bloom"] if algorithm.profile_rules.atoms else others
    tried = (replace(algorithm, profile=name) for name in (algorithm.profile, *others))
    return next((str(a.profile) for a in tried if not find_refusal(a, runtimes)), "qwen35")


def find_obstacles(tokenizer: HFTokenizer) -> dict[str, str | None]:
    """Return for each runtime a clause on why it cannot use the tokenizer, or None if it can."""
    if tokenizer not in _known_obstacles:
        obstacles = {TOKENIZERS_1: tokenizers_1_obstacle(tokenizer)}
        for name, runtime in RUNTIMES.items():
            try:
                runtime.express(tokenizer)
                obstacles[name] = None
            except UnsupportedError as error:
                obstacles[name] = str(error)
        _known_obstacles[tokenizer] = obstacles
    return dict(_known_obstacles[tokenizer])


def tokenizers_1_obstacle(tokenizer: HFTokenizer) -> str | None:
    """Return a clause on why version 1.0 of `tokenizers` refuses the tokenizer, if it does."""
    steps = [step["type"] for step in list_steps(tokenizer.backend.pre_tokenizer)]
    is_refused = tokenizer.algorithm != "bpe" and "ByteLevel" in steps
    return "it is byte-level, but not BPE" if is_refused else None


def list_runtimes(tokenizer: AbstractTokenizer) -> list[str]:
    """Name the runtimes that are known to express a tokenizer."""
    if isinstance(tokenizer, TiktokenTokenizer):
        return ["transformers", TOKENIZERS_1, TIKTOKEN]
    if isinstance(tokenizer, SentencePieceTokenizer):
        return ["transformers", TOKENIZERS_1, LLAMA_CPP]
    if not isinstance(tokenizer, HFTokenizer):
        return []
    return ["transformers", *(name for name, why in find_obstacles(tokenizer).items() if not why)]


def find_name(tokenizer: HFTokenizer) -> str:
    """Return the tokenizer's `tokenizer.ggml.pre`, or raise `UnsupportedError`."""
    if has_phrases(tokenizer):
        raise UnsupportedError(SPANS_WORDS)
    before, after = tokenizer.added_around_text
    if len(before) > 1 or after not in ([], [tokenizer.role_id("eos")]):
        raise UnsupportedError("it adds more to a text than BOS and EOS")
    if is_sentencepiece_style(tokenizer):
        require_only_spaces_marked(tokenizer)
        return "default"
    require_byte_level_bpe(tokenizer)
    name = _gguf_pre_tokenizer(tokenizer.backend.pre_tokenizer)
    if split_patterns(tokenizer.backend.pre_tokenizer) == (_CL100K_PATTERN,):
        texts = tokenizer.decode([[token_id] for token_id in range(tokenizer.vocab_size)])
        if text := next(filter(_SPACE_AFTER_LINE_END.fullmatch, texts), None):
            raise UnsupportedError(f"llama.cpp would cut its token {text!r} at the end of a text")
    if not tokenizer.merges:
        raise UnsupportedError("it has no merges, and llama.cpp needs at least one")
    model: Any = tokenizer.backend.model
    if not model.ignore_merges:
        return name
    if name not in _NAMES_THAT_IGNORE_MERGES and has_tokens_without_merges(tokenizer):
        raise UnsupportedError("it has tokens that no merge makes")
    return _NAMES_THAT_IGNORE_MERGES.get(name, name)


def built_in_with_marks(tokenizer: HFTokenizer) -> PreTokenizer | None:
    """Return llama.cpp's pattern that keeps combining marks, if it changes no other text's ids."""
    if not tokenizer.is_byte_level:
        return None
    changed = replace(tokenizer, backend=Tokenizer.from_str(tokenizer.backend.to_str()))
    steps = *isolate(QWEN35_PATTERN), ByteLevel(add_prefix_space=False, use_regex=False)
    changed.backend.pre_tokenizer = pre_tokenizers.Sequence([*steps])
    text = [regex.sub(r"\p{M}", "", varied_text(tokenizer))]
    is_same = changed.encode(text) == tokenizer.encode(text)
    return changed.backend.pre_tokenizer if is_same else None


def _gguf_pre_tokenizer(pre_tokenizer: PreTokenizer | None) -> str:
    """Return llama.cpp's name for a pre-tokenizer, or raise `UnsupportedError`."""
    if (name := _GGUF_NAMES.get(split_patterns(pre_tokenizer))) is None:
        raise UnsupportedError("its pre-tokenizer is not one that llama.cpp is known to have")
    return name


def to_encoding(tokenizer: HFTokenizer) -> tuple[dict[bytes, int], TiktokenSettings]:
    """Return the ranks and settings that tiktoken takes, or raise `UnsupportedError`."""
    require_byte_level_bpe(tokenizer)
    pattern = _single_pattern(tokenizer.backend.pre_tokenizer)
    added, vocabulary = tokenizer.backend.get_added_tokens_decoder(), tokenizer.backend.get_vocab()
    if plain := [token.content for token in added.values() if not token.special]:
        raise UnsupportedError(f"{plain[0]!r} is an added token, but not a special one")
    if missing := sum(byte not in vocabulary for byte in BYTE_ALPHABET):
        raise UnsupportedError(f"it has no token for {missing} of the 256 bytes")
    merged = dict.fromkeys(vocabulary[left + right] for left, right in tokenizer.merges)
    if any(earlier > later for earlier, later in pairwise(merged)):
        raise UnsupportedError("its ids are not in the order of its merges, and ranks must be")
    ids = sorted((token_id, token) for token, token_id in vocabulary.items())
    ranks = {from_byte_level(token): token_id for token_id, token in ids if token_id not in added}
    special = {token.content: token_id for token_id, token in added.items()}
    return ranks, TiktokenSettings(tokenizer.name, pattern, special)


def _single_pattern(pre_tokenizer: PreTokenizer | None) -> str:
    """Return the one pattern that cuts text as the pre-tokenizer does, or raise."""
    *earlier, pattern = split_patterns(pre_tokenizer) or [r"[\s\S]+"]
    # cjk cuts a group of digits again at a Han numeral, which one pattern cannot do.
    rules = [DIGIT_RULES["single"]] if pattern == PROFILES["cjk"].pattern else DIGIT_RULES.values()
    if len(earlier) == 1 and earlier[0] in rules and pattern in _OUR_PATTERNS:
        for part, edited in _STOPPING_AT_DIGITS.items():
            pattern = pattern.replace(part, edited)
        return f"{earlier[0]}|{pattern}"
    if earlier:
        raise UnsupportedError("its pre-tokenizer applies several patterns, and tiktoken only one")
    if pattern in _PATTERNS_THAT_MATCH_ALL_TEXT:
        return pattern
    # tiktoken drops the text between matches, where `tokenizers` makes a word of it.
    return rf"(?:{pattern})|(?:(?!{pattern})[\s\S])+"


RUNTIMES = {
    TIKTOKEN: Runtime(to_encoding, _single_pattern),
    LLAMA_CPP: Runtime(find_name, _gguf_pre_tokenizer),
}
