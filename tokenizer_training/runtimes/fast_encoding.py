"""Encode with gigatoken where its ids must equal those of `tokenizers`, which is far slower.

gigatoken gets only the vocabulary, the merges and a pattern that it has built in. Any text on which
the rest of the tokenizer could act is left to `tokenizers`.
"""

import string
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from tokenizer_training.byte_alphabet import BYTE_ALPHABET, from_byte_level
from tokenizer_training.loading.base import Encoded, character_spans
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.runtimes.byte_level import (
    UnsupportedError,
    list_steps,
    normalizer_names,
    require_byte_level_bpe,
    split_patterns,
)
from tokenizer_training.training import profiles

# Each pattern cuts text as gigatoken's step does, unless it has one of the characters beside that.
_PATTERNS: dict[str, tuple[dict[str, Any], str]] = {
    profiles.GPT2_PATTERN: ({"type": "ByteLevel"}, ""),
    profiles.GPT2_PATTERN_WITH_MARKS: ({"type": "ByteLevel"}, profiles.MARKS),
    **{
        pattern: ({"type": "Split", "pattern": {"Regex": pattern}}, "")
        for pattern in (profiles.QWEN2_PATTERN, profiles.QWEN35_PATTERN, profiles.LLAMA3_PATTERN)
    },
}
# Loading takes about as long as `tokenizers` needs for this many characters per token.
_MIN_CHARACTERS_PER_TOKEN = 30
_MAX_REMEMBERED_CHARACTERS = 64_000_000
_MAX_ADDED_TOKENS = 100  # Each text is searched for each of them.
# These are kept outside the tokenizers, which are pickled for other processes.
_encoders = WeakKeyDictionary[HFTokenizer, "_Encoder | None"]()
_characters_seen = WeakKeyDictionary[HFTokenizer, int]()


def encode_fast(
    tokenizer: HFTokenizer, texts: Sequence[str], *, with_spans: bool
) -> list[Encoded | None]:
    """Encode each text, with special tokens as plain text. None leaves it to `tokenizers`."""
    seen = _characters_seen[tokenizer] = _characters_seen.get(tokenizer, 0) + sum(map(len, texts))
    is_worthwhile = seen >= _MIN_CHARACTERS_PER_TOKEN * tokenizer.vocab_size
    if tokenizer not in _encoders and is_worthwhile and find_spec("gigatoken"):
        try:
            _encoders[tokenizer] = _Encoder(tokenizer)
        except UnsupportedError:
            _encoders[tokenizer] = None
    if not (encoder := _encoders.get(tokenizer)):
        return [None] * len(texts)
    native = _load(encoder.json, seen // _MAX_REMEMBERED_CHARACTERS)
    return [encoder.encode(native, text, with_spans) for text in texts]


@lru_cache(maxsize=1)
def _load(json: bytes, restarts: int) -> Any:
    """Load gigatoken. It remembers every word that it sees, so only one is kept, for a while."""
    from gigatoken import Tokenizer

    return Tokenizer.from_json(json).backend


class _Encoder:
    """A byte-level BPE in gigatoken, with the rules for which texts it may encode."""

    def __init__(self, tokenizer: HFTokenizer) -> None:
        require_byte_level_bpe(tokenizer)
        backend = tokenizer.backend
        pre_tokenizer, self._other_characters, digits = _built_in(backend.pre_tokenizer)
        model, alphabet = msgspec.json.decode(backend.model.__getstate__()), {*BYTE_ALPHABET}
        vocab = {token: i for token, i in model["vocab"].items() if alphabet.issuperset(token)}
        decoder = backend.decoder and msgspec.json.decode(backend.decoder.__getstate__())["type"]
        shares_ids = len(model["vocab"]) < backend.get_vocab_size(with_added_tokens=False)
        shares_ids |= any(backend.id_to_token(i) != token for token, i in vocab.items())
        if decoder != "ByteLevel" or shares_ids:
            raise UnsupportedError("its ids may not decode to the text")
        self._token_bytes = np.zeros(tokenizer.vocab_size, np.int64)
        self._token_bytes[[*vocab.values()]] = [*map(len, vocab)]

        missing = sorted(alphabet - vocab.keys())
        self._missing_bytes = b"".join(map(from_byte_level, missing))
        added = [t.content for t in backend.get_added_tokens_decoder().values() if not t.special]
        if len(added) > _MAX_ADDED_TOKENS:
            raise UnsupportedError("it has too many added tokens")
        self._added_tokens = {*added, *(unicodedata.normalize("NFC", token) for token in added)}
        self._normalizes = bool(normalizer_names(tokenizer))

        # gigatoken needs a token for every byte, even if it never gets a text with that byte.
        vocab |= {token: tokenizer.vocab_size + index for index, token in enumerate(missing)}
        merges = [merge for merge in model["merges"] if alphabet.issuperset("".join(merge))]
        model = {"vocab": vocab, "merges": merges, "ignore_merges": model["ignore_merges"]}
        # An added token cuts the text around it, just as the digit rule does.
        cuts = [{"id": vocab[digit], "content": digit} for digit in digits]
        self.json = msgspec.json.encode(
            {"model": model, "pre_tokenizer": pre_tokenizer, "added_tokens": cuts}
        )

    def encode(self, native: Any, text: str, with_spans: bool) -> Encoded | None:
        """Encode a text with what `_load` returned, unless the ids could be wrong."""
        encoded = text.encode()
        if (
            profiles.has_rare_characters(text, self._other_characters)
            or any(map(encoded.__contains__, self._missing_bytes))
            or any(map(text.__contains__, self._added_tokens))
            or (self._normalizes and not unicodedata.is_normalized("NFC", text))
        ):
            return None
        ids = native.encode(encoded)
        spans = character_spans(text, self._token_bytes[ids]) if with_spans else []
        return Encoded(ids, spans, text, True)


def _built_in(pre_tokenizer: Any) -> tuple[dict[str, Any], str, str]:
    """Return gigatoken's step, the characters that it cuts otherwise, and the digits to isolate."""
    *digit_rules, pattern = split_patterns(pre_tokenizer) or [""]
    steps = list_steps(pre_tokenizer)
    if (
        pattern not in _PATTERNS
        or digit_rules not in ([], [r"\p{N}"])
        or (digit_rules and steps[0].get("invert"))
        or any(step["type"] == "ByteLevel" for step in steps[:-1])
    ):
        raise UnsupportedError("gigatoken lacks its pre-tokenizer")
    step, other_characters = _PATTERNS[pattern]
    return step, other_characters + "".join(digit_rules), string.digits if digit_rules else ""
