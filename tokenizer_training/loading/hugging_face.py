"""Wrap tokenizers in the format of the `tokenizers` library."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer, models
from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.byte_alphabet import BYTE_ALPHABET, WORDPIECE_PREFIX, from_byte_level
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.errors import UserError, explain_regex_errors
from tokenizer_training.loading.base import (
    Encoded,
    Ids,
    VocabTokenizer,
    encode_with_prefix_space,
    fill_gaps,
    readable_bytes,
)
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.training.algorithms.base import END_OF_TEXT
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.saving import ChatTemplate

# Published tokenizers often leave their EOS token for a class in transformers to name.
_USUAL_EOS_TOKENS = (END_OF_TEXT, "</s>", "[EOS]")
# For each type of step, these settings stop it from adding or stripping a leading space.
_NO_PREFIX_SPACE: dict[str, dict[str, object]] = {
    "Metaspace": {"prepend_scheme": "never"},
    "ByteLevel": {"add_prefix_space": False},
    "Prepend": {"prepend": ""},
    "Strip": {"start": 0},
}


@dataclass(kw_only=True, eq=False)
class HFTokenizer(VocabTokenizer):
    """A `tokenizers.Tokenizer`, with what its `tokenizer_config.json` says of it."""

    backend: Tokenizer
    roles: dict[str, str]
    """The special tokens by their roles, such as `{"eos": "<|endoftext|>"}`."""
    named_tokens: dict[str, str] = field(default_factory=dict)
    """More special tokens by their names, such as `{"image": "<image>"}`. They are only saved."""
    chat_template: ChatTemplate | None = None
    split_special_tokens: bool = False
    """Whether transformers keeps text that spells a special token as text. `encode` ignores it."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The other keys of `tokenizer_config.json` that are saved with it, such as `padding_side`."""
    max_length: int | None = None
    """Its `model_max_length`, which belongs to the model that it came with."""
    saved_settings: dict[str, Any] = field(default_factory=dict)
    """The dropout, truncation and padding that it came with, which have been turned off."""
    missing_roles: dict[str, str] = field(default_factory=dict)
    """The special tokens that its configuration names and its vocabulary lacks."""
    needs_its_class: bool = False
    """Whether its class in transformers adds behaviour, and so cannot give way to another."""
    folder: Path | None = None
    """The folder of its `tokenizer.json`, if it was loaded from a file of that name."""

    @classmethod
    def wrap(cls, name: str, backend: Tokenizer, roles: dict[str, str], **fields: Any) -> Self:
        """Wrap a backend. Its truncation, padding and dropout would distort counts, so they go."""
        if not backend.get_vocab_size(with_added_tokens=False):
            raise UserError(f"{name} has an empty vocabulary. Train it first.")
        if padding := backend.padding:  # transformers takes its defaults from there.
            pad, side = {"pad": padding["pad_token"]}, {"padding_side": padding["direction"]}
            fields["named_tokens"] = pad | fields.get("named_tokens", {})
            fields["settings"] = side | fields.get("settings", {})
        saved = {
            "dropout": getattr(backend.model, "dropout", None),
            "truncation": backend.truncation,
            "padding": padding,
        }
        backend.no_truncation()
        backend.no_padding()
        if isinstance(backend.model, models.BPE):
            backend.model.dropout = None
        vocabulary = backend.get_vocab()
        added = {token.content for token in backend.get_added_tokens_decoder().values()}
        usual = next(({"eos": token} for token in _USUAL_EOS_TOKENS if token in added), {})
        return cls(
            name=name,
            backend=backend,
            roles=usual | {role: token for role, token in roles.items() if token in vocabulary},
            missing_roles={role: token for role, token in roles.items() if token not in vocabulary},
            saved_settings={name: value for name, value in saved.items() if value},
            vocab_size=max(vocabulary.values(), default=-1) + 1,
            algorithm=type(backend.model).__name__.lower(),
            unknown_id=_unknown_id(backend),
            **fields,
        )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.backend.to_str(), self.roles)

    @property
    def fingerprint_with_config(self) -> str:
        """A fingerprint that also covers what is only saved, such as the chat template."""
        config = self.named_tokens, self.chat_template, self.split_special_tokens, self.settings
        return fingerprint(self.fingerprint, *config)

    @cached_property
    def special_tokens(self) -> list[str]:
        """All special tokens, with or without a role."""
        added = self.backend.get_added_tokens_decoder().values()
        return [token.content for token in added if token.special]

    @cached_property
    def fallback_bytes(self) -> dict[int, int]:
        """The byte that each token such as `<0xE4>` stands for, by the token's id."""
        if not self._has_decoder("ByteFallback"):
            return {}
        ids = {self.backend.token_to_id(f"<0x{byte:02X}>"): byte for byte in range(256)}
        return {token_id: byte for token_id, byte in ids.items() if token_id is not None}

    @property
    def default_chat_template(self) -> str | None:
        """The template that `apply_chat_template` uses, if there is one."""
        if isinstance(self.chat_template, list):
            return {item["name"]: item["template"] for item in self.chat_template}.get("default")
        return self.chat_template or None

    @cached_property
    def added_around_text(self) -> tuple[list[int], list[int]]:
        """The ids that the post-processor adds before a text, and those that it adds after."""
        if not self.backend.encode("").ids:
            return [], []
        # Its own tokens make a text that it can surely encode, even if it lacks the letter a.
        encoding = self.backend.encode(self.backend.decode(range(self.vocab_size)[-300:]) or "a")
        ids, is_added = encoding.ids, encoding.special_tokens_mask
        start = is_added.index(0) if 0 in is_added else len(ids)
        return ids[:start], ids[start + is_added.count(0) :]

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        """The merges as they are stored. A BPE that marks the edges of words gives none."""
        model = json.loads(self.backend.model.__getstate__()) if self.algorithm == "bpe" else {}
        is_marked = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
        return [] if is_marked else [(left, right) for left, right in model.get("merges", [])]

    @cached_property
    def backend_without_prefix_space(self) -> Tokenizer | None:
        """A copy that puts no space before a text, if the backend does, as Llama's does."""
        config = json.loads(self.backend.to_str())
        steps = {
            name: _without_prefix_space(config[name]) for name in ("normalizer", "pre_tokenizer")
        }
        if all(step == config[name] for name, step in steps.items()):
            return None
        steps["decoder"] = _without_prefix_space(config["decoder"])
        return Tokenizer.from_str(json.dumps(config | steps))

    @cached_property
    def is_byte_level(self) -> bool:
        """Whether its tokens are written in GPT-2's alphabet of bytes."""
        return self._has_decoder("ByteLevel")

    def _has_decoder(self, name: str) -> bool:
        decoder = self.backend.decoder
        return decoder is not None and f'"{name}"'.encode() in decoder.__getstate__()

    def split_at_special_tokens(self, text: str) -> list[str]:
        """Split a text so that each second piece spells a special token."""
        tokens = sorted(self.special_tokens, key=len, reverse=True)
        return re.split(f"({'|'.join(map(re.escape, tokens))})", text) if tokens else [text]

    def find_special_tokens(self, text: str) -> list[str]:
        """Return each special token that a text spells, in the order of their first appearance."""
        return list(dict.fromkeys(self.split_at_special_tokens(text)[1::2]))

    def role_id(self, role: str) -> int | None:
        """Return the id of the special token with a role such as `eos`, if there is one."""
        return self.backend.token_to_id(self.roles[role]) if role in self.roles else None

    def with_eos_token(self) -> Self:
        """Add an EOS token if there is none, as in BERT's tokenizer. Training joins texts by it."""
        if "eos" in self.roles:
            return self
        backend = Tokenizer.from_str(self.backend.to_str())
        backend.add_special_tokens([END_OF_TEXT])
        roles, size = {"eos": END_OF_TEXT, **self.roles}, max(backend.get_vocab().values()) + 1
        return replace(self, backend=backend, roles=roles, vocab_size=size)

    def pre_tokenize(self, text: str, other: PreTokenizer | None = None) -> list[str]:
        """Return the words that no token crosses, written as the vocabulary stores its tokens.

        With `other`, that pre-tokenizer cuts them in place of its own.
        """
        normalizer = self.backend.normalizer
        pre_tokenizer = self.backend.pre_tokenizer if other is None else other
        text = normalizer.normalize_str(text) if normalizer else text
        if not pre_tokenizer:
            return [text]
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(text)]

    def encode(self, texts: Sequence[str], *, allow_special: bool = False) -> list[list[int]]:
        self.backend.encode_special_tokens = not allow_special
        with explain_regex_errors(f"The pattern of {self.name}"):
            encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def chunk_ids(self, chunks: Sequence[Chunk]) -> list[Ids]:
        if self._kept or self.backend_without_prefix_space:
            return super().chunk_ids(chunks)
        texts = [chunk.text for chunk in chunks]
        fast = [encoded and encoded.ids for encoded in self._encode_fast(texts, False)]
        return fill_gaps(
            fast, texts, lambda rest: [np.array(r, np.int64) for r in self.encode(rest)]
        )

    def _encode_chunks(self, chunks: Sequence[Chunk], with_spans: bool) -> list[Encoded]:
        spaced = partial(self._round_trip, self.backend, with_spans)
        if backend := self.backend_without_prefix_space:
            unspaced = partial(self._round_trip, backend, with_spans)
            return encode_with_prefix_space(chunks, spaced, unspaced)
        texts = [chunk.text for chunk in chunks]
        return fill_gaps(self._encode_fast(texts, with_spans), texts, spaced)

    def _encode_fast(self, texts: Sequence[str], with_spans: bool) -> Sequence[Encoded | None]:
        from tokenizer_training.runtimes.fast_encoding import encode_fast  # It imports this module.

        return encode_fast(self, texts, with_spans=with_spans)

    def _round_trip(self, backend: Tokenizer, with_spans: bool, texts: list[str]) -> list[Encoded]:
        encode = backend.encode_batch if with_spans else backend.encode_batch_fast
        backend.encode_special_tokens = True
        # RoBERTa's post-processor would trim the white space from each span.
        post_processor, backend.post_processor = backend.post_processor, None
        try:
            with explain_regex_errors(f"The pattern of {self.name}"):
                encodings = encode(texts, add_special_tokens=False)
        finally:
            backend.post_processor = post_processor
        rows = [encoding.ids for encoding in encodings]
        decodings = backend.decode_batch(rows, skip_special_tokens=False)
        spans = [
            _narrow_byte_spans(ids, encoding.offsets, self.fallback_bytes) if with_spans else []
            for ids, encoding in zip(rows, encodings, strict=True)
        ]
        return [Encoded.of(*fields) for fields in zip(texts, rows, spans, decodings, strict=True)]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return list(self.backend.decode_batch([*map(list, ids)], skip_special_tokens=False))

    def token_text(self, token_id: int) -> str:
        return self.readable(self.backend.id_to_token(token_id) or "")

    def first_merges(self, count: int) -> list[tuple[str, str]]:
        return [(self.readable(left), self.readable(right)) for left, right in self.merges[:count]]

    def readable(self, token: str) -> str:
        """Turn a token as the vocabulary stores it into one that people can read."""
        if (token_id := self.backend.token_to_id(token)) in self.fallback_bytes:
            return readable_bytes(bytes([self.fallback_bytes[token_id]]))
        if not self.is_byte_level:
            return token
        text = readable_bytes(from_byte_level(token))
        return f"##{text}" if token.startswith(WORDPIECE_PREFIX) else text


def load_bytes(name: str) -> HFTokenizer:
    """Make the `bytes` baseline, in which the id of each byte is its value."""
    algorithm = BPE("lossless", "text", adds_pad=False)  # Stored checkpoints have 257 rows.
    model = models.BPE({token: from_byte_level(token)[0] for token in BYTE_ALPHABET}, [])
    backend = algorithm.build_tokenizer(model)
    return HFTokenizer.wrap(name, backend, algorithm.roles, split_special_tokens=True)


def merges_by_rank(ranks: Mapping[str, float]) -> list[tuple[str, str]]:
    """Return the merges of a BPE that joins whichever two tokens make the one of lowest rank."""
    return [
        (token[:cut], token[cut:])
        for token in sorted(ranks, key=ranks.__getitem__)
        for cut in range(1, len(token))
        if token[:cut] in ranks and token[cut:] in ranks
    ]


def _unknown_id(backend: Tokenizer) -> int | None:
    """Ask the model, since `tokenizer_config.json` may not name the unknown token."""
    if isinstance(backend.model, models.Unigram):
        unknown_id: int | None = json.loads(backend.model.__getstate__())["unk_id"]
        return unknown_id
    token = getattr(backend.model, "unk_token", None)
    return None if token is None else backend.token_to_id(token)


def _narrow_byte_spans(
    ids: list[int], spans: list[tuple[int, int]], fallback_bytes: dict[int, int]
) -> list[tuple[int, int]]:
    """Give each byte token its own character. Unigram gives it a whole run of unknown ones."""
    if not fallback_bytes:
        return spans
    positions = [i for i, token in enumerate(ids) if token in fallback_bytes]
    for (start, end), group in groupby(positions, spans.copy().__getitem__):
        run = list(group)
        # In UTF-8, each byte that does not have the form 10xxxxxx starts a character.
        counts = list(accumulate(int(fallback_bytes[ids[i]] >> 6 != 0b10) for i in run))
        if counts[-1] == end - start:  # A normalizer may have changed the number of characters.
            for position, count in zip(run, counts, strict=True):
                spans[position] = start + count - 1, start + count
    return spans


def _without_prefix_space(step: Any) -> Any:
    if isinstance(step, list):
        return [_without_prefix_space(item) for item in step]
    if not isinstance(step, dict):
        return step
    changes = _NO_PREFIX_SPACE.get(step.get("type", ""), {})
    return {key: changes.get(key, _without_prefix_space(value)) for key, value in step.items()}
