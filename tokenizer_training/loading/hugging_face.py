"""Tokenizers in the format of `tokenizers`: ours, the Hub's, and plain bytes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from tokenizers.models import BPE, Unigram

from tokenizer_training.byte_alphabet import BYTE_ALPHABET, WORDPIECE_PREFIX, from_byte_level
from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.errors import UserError, explain_hub_errors, explain_regex_errors
from tokenizer_training.loading.base import Encoded, VocabTokenizer, readable_bytes
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import PROVENANCE_FILE, read_provenance
from tokenizer_training.training.recipe import END_OF_TEXT, TokenizerSpec
from tokenizer_training.training.saving import CONFIG_FILE, TOKENIZER_FILE

_ROLES = ("bos", "eos", "unk", "pad", "cls", "sep", "mask")
# Published tokenizers often leave their end token for a class in transformers to name.
_USUAL_END_TOKENS = (END_OF_TEXT, "</s>", "[EOS]")


class NoTokenizerFileError(UserError):
    """The folder or repository is there, but has no `tokenizer.json`."""


@dataclass(kw_only=True, eq=False)
class HFTokenizer(VocabTokenizer):
    backend: Tokenizer
    roles: dict[str, str]
    """Such as `{"eos": "<|endoftext|>"}`."""

    @classmethod
    def of(
        cls, name: str, tokenizer: Tokenizer, roles: dict[str, str], **known: Any
    ) -> "HFTokenizer":
        # Either would change the count of tokens.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        vocabulary = tokenizer.get_vocab()
        special = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
        usual = [{"eos": token} for token in _USUAL_END_TOKENS if token in special]
        roles = next(iter(usual), {}) | {r: t for r, t in roles.items() if t in vocabulary}
        size = max(vocabulary.values(), default=-1) + 1
        return cls(
            name=name,
            backend=tokenizer,
            roles=roles,
            vocab_size=size,
            algorithm=type(tokenizer.model).__name__.lower(),
            unknown_id=_unknown_id(tokenizer),
            **known,
        )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.backend.to_str(), self.roles)

    @cached_property
    def is_byte_level(self) -> bool:
        decoder = self.backend.decoder
        return decoder is not None and b'"ByteLevel"' in decoder.__getstate__()

    @property
    def other_special_tokens(self) -> list[str]:
        added = self.backend.get_added_tokens_decoder().values()
        return [
            token.content
            for token in added
            if token.special and token.content not in self.roles.values()
        ]

    def role_id(self, role: str) -> int | None:
        return self.backend.token_to_id(self.roles[role]) if role in self.roles else None

    def with_eos_token(self) -> "HFTokenizer":
        """A model needs one to join documents by. BERT's tokenizer, for one, has none."""
        if "eos" in self.roles:
            return self
        tokenizer = Tokenizer.from_str(self.backend.to_str())
        tokenizer.add_special_tokens([END_OF_TEXT])
        return self.of(
            self.name,
            tokenizer,
            self.roles,
            contamination=self.contamination,
            is_lossy_by_design=self.is_lossy_by_design,
        )

    def encode(self, texts: Sequence[str], *, allow_special: bool = False) -> list[list[int]]:
        self.backend.encode_special_tokens = not allow_special
        with explain_regex_errors(f"The pattern of {self.name}"):
            encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    @cached_property
    def unprefixed(self) -> Tokenizer | None:
        return without_prefix(self.backend)

    def encode_chunks(self, chunks: Sequence[Chunk], *, with_spans: bool = True) -> list[Encoded]:
        """Adds no leading space inside a document, or where decoding would lose one."""
        if not self.unprefixed:
            return self._encoded(self.backend, [one.text for one in chunks], with_spans)
        found: dict[int, Encoded] = {}

        def attempt(tokenizer: Tokenizer, numbers: list[int]) -> None:
            texts = [chunks[number].text for number in numbers]
            for n, one in zip(numbers, self._encoded(tokenizer, texts, with_spans), strict=True):
                if one.is_exact or tokenizer is self.backend:
                    found[n] = one

        attempt(self.unprefixed, [n for n, one in enumerate(chunks) if not one.starts_document])
        attempt(self.backend, [n for n in range(len(chunks)) if n not in found])
        firsts = [n for n, one in enumerate(chunks) if one.starts_document]
        attempt(self.unprefixed, [n for n in firsts if not found[n].is_exact])
        return [found[number] for number in range(len(chunks))]

    def _encoded(self, tokenizer: Tokenizer, texts: list[str], with_spans: bool) -> list[Encoded]:
        encode = tokenizer.encode_batch if with_spans else tokenizer.encode_batch_fast
        tokenizer.encode_special_tokens = True
        # RoBERTa's would trim the white space from each span.
        post_processor, tokenizer.post_processor = tokenizer.post_processor, None
        try:
            with explain_regex_errors(f"The pattern of {self.name}"):
                encodings = encode(texts, add_special_tokens=False)
        finally:
            tokenizer.post_processor = post_processor
        rows = [one.ids for one in encodings]
        decoded = tokenizer.decode_batch(rows, skip_special_tokens=False)
        return [
            Encoded(ids, one.offsets if with_spans else [], back, back == text)
            for one, ids, back, text in zip(encodings, rows, decoded, texts, strict=True)
        ]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        texts: list[str] = self.backend.decode_batch(
            [list(row) for row in ids], skip_special_tokens=False
        )
        return texts

    def token_text(self, token_id: int) -> str:
        return self.readable(self.backend.id_to_token(token_id) or "")

    def first_merges(self, count: int) -> list[tuple[str, str]]:
        return [(self.readable(left), self.readable(right)) for left, right in self.merges[:count]]

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        """As they are stored. None are known of a BPE that marks where words start or end."""
        model = json.loads(self.backend.model.__getstate__()) if self.algorithm == "bpe" else {}
        is_marked = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
        return [] if is_marked else [(left, right) for left, right in model.get("merges", [])]

    def pre_tokenize(self, text: str) -> list[str]:
        """The pieces that no token crosses, spelled as the tokens are stored."""
        normalizer, splitter = self.backend.normalizer, self.backend.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        return [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]

    def readable(self, token: str) -> str:
        if not self.is_byte_level:
            return token
        return "##" * token.startswith(WORDPIECE_PREFIX) + readable_bytes(from_byte_level(token))


def load_bytes(name: str) -> HFTokenizer:
    """A token for each byte, whose id is its value."""
    recipe = TokenizerSpec("bpe", "lossless", "text")
    model = BPE({character: from_byte_level(character)[0] for character in BYTE_ALPHABET}, [])
    return HFTokenizer.of(name, recipe.assemble(model), recipe.roles)


def load_file(name: str, path: Path) -> HFTokenizer:
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(f"{path} is not a tokenizer.json that can be loaded: {error}.") from None
    folder = path.parent
    is_in_own_folder = path.name == TOKENIZER_FILE
    provenance = read_provenance(folder) if is_in_own_folder else None
    return HFTokenizer.of(
        name,
        tokenizer,
        _roles(folder) if is_in_own_folder else {},
        contamination=ContaminationIndex.load(folder) if is_in_own_folder else None,
        is_lossy_by_design=bool(provenance and provenance.result.get("lossy")),
    )


def load_from_hub(name: str, repository: str) -> HFTokenizer:
    from huggingface_hub import errors, hf_hub_download

    paths = {}
    with explain_hub_errors(repository, "model"):
        for file in (TOKENIZER_FILE, CONFIG_FILE, PROVENANCE_FILE):
            try:
                paths[file] = Path(hf_hub_download(repository, file))
            except errors.EntryNotFoundError as error:
                if not paths and isinstance(error, errors.LocalEntryNotFoundError):
                    raise
    if TOKENIZER_FILE not in paths:
        raise NoTokenizerFileError(
            f"{repository} has no {TOKENIZER_FILE}. Load it with AutoTokenizer, save it with "
            "save_pretrained, and give that folder."
        )
    return load_file(name, paths[TOKENIZER_FILE])


def _unknown_id(tokenizer: Tokenizer) -> int | None:
    """From the model, since a configuration may not name it."""
    model = tokenizer.model
    if isinstance(model, Unigram):
        unknown: int | None = json.loads(model.__getstate__())["unk_id"]
        return unknown
    token = getattr(model, "unk_token", None)
    return None if token is None else tokenizer.token_to_id(token)


def _roles(folder: Path) -> dict[str, str]:
    path = folder / CONFIG_FILE
    try:
        config = json.loads(path.read_bytes()) if path.is_file() else {}
        tokens = {role: config.get(f"{role}_token") for role in _ROLES}
        return {r: t["content"] if isinstance(t, dict) else t for r, t in tokens.items() if t}
    except (ValueError, AttributeError, KeyError):
        raise UserError(f"{path} is not a tokenizer's configuration. Mend or delete it.") from None


def without_prefix(tokenizer: Tokenizer) -> Tokenizer | None:
    """A copy that neither adds that space nor strips it. None if the tokenizer adds none."""
    saved = json.loads(tokenizer.to_str())
    adding = {name: _without(saved[name]) for name in ("normalizer", "pre_tokenizer")}
    if all(step == saved[name] for name, step in adding.items()):
        return None
    return Tokenizer.from_str(json.dumps(saved | adding | {"decoder": _without(saved["decoder"])}))


def _without(step: Any) -> Any:
    if isinstance(step, list):
        return [_without(part) for part in step]
    if not isinstance(step, dict):
        return step
    changes: dict[str, dict[str, object]] = {
        "Metaspace": {"prepend_scheme": "never"},
        "ByteLevel": {"add_prefix_space": False},
        "Prepend": {"prepend": ""},
        "Strip": {"start": 0},
    }
    change = changes.get(step.get("type", ""), {})
    return {key: change.get(key, _without(value)) for key, value in step.items()}
