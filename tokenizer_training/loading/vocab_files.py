"""Load the vocabulary files of GPT-2's and BERT's tokenizers, and of their kin.

These files do not say how text is normalized and pre-tokenized. In `transformers` the tokenizer's
class does, so a class that is not known to do as GPT-2's or BERT's does is refused.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.errors import UserError
from tokenizer_training.loading.config import read_added_tokens, read_config, read_settings
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.algorithms.base import END_OF_TEXT
from tokenizer_training.training.saving import CONFIG_FILE, TOKENIZER_FILE

VOCAB_JSON, MERGES_TXT, VOCAB_TXT = "vocab.json", "merges.txt", "vocab.txt"

_LIKE_GPT2 = "GPT2", "Roberta", "Bart", "Longformer", "LED", "Deberta", "CodeGen", "Whisper"
_LIKE_BERT = (
    *("Bert", "DistilBert", "Electra", "MobileBert", "ConvBert", "SqueezeBert", "MPNet"),
    *("LayoutLM", "Funnel", "DPRContextEncoder", "DPRQuestionEncoder"),
)
_GPT2_ROLES = dict.fromkeys(("bos", "eos", "unk"), END_OF_TEXT)
_ROBERTA_ROLES = {
    "bos": "<s>",
    "eos": "</s>",
    "cls": "<s>",
    "sep": "</s>",
    **{role: f"<{role}>" for role in ("unk", "pad", "mask")},
}
_BERT_ROLES = {role: f"[{role.upper()}]" for role in ("unk", "pad", "cls", "sep", "mask")}
_CONVERT = f"Load it with AutoTokenizer, and give the {TOKENIZER_FILE} that save_pretrained writes."


def load_bpe(name: str, vocab_path: Path, merges_path: Path) -> HFTokenizer:
    """Load a byte-level BPE from its `vocab.json` and `merges.txt`."""
    settings = _read_settings(vocab_path, _LIKE_GPT2)
    try:
        backend = Tokenizer(models.BPE.from_file(str(vocab_path), str(merges_path)))
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(
            f"{vocab_path} and {merges_path.name} cannot be loaded as a BPE: {error}."
        ) from None
    vocabulary = backend.get_vocab()
    merges = json.loads(backend.model.__getstate__())["merges"]
    merged = {left + right for left, right in merges}
    is_byte_level = "Ġ" in vocabulary and set("".join(merged)) <= set(BYTE_ALPHABET)
    if not is_byte_level or "a</w>" in vocabulary:
        raise UserError(f"{vocab_path} is not a byte-level BPE, as GPT-2's is. {_CONVERT}")
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(bool(settings.get("add_prefix_space")))
    backend.decoder = decoders.ByteLevel()
    note = "Its files have no split pattern, so GPT-2's is assumed."
    # RoBERTa's vocabulary has GPT-2's EOS token too, but does not use it.
    is_roberta = vocabulary.get("<s>") == 0 or END_OF_TEXT not in vocabulary
    return _wrap(name, backend, vocab_path, _ROBERTA_ROLES if is_roberta else _GPT2_ROLES, note)


def load_wordpiece(name: str, path: Path) -> HFTokenizer:
    """Load a WordPiece from its `vocab.txt`."""
    settings = _read_settings(path, _LIKE_BERT)
    unknown = _named_roles(read_config(path.parent)).get("unk", _BERT_ROLES["unk"])
    try:
        backend = Tokenizer(models.WordPiece.from_file(str(path), unk_token=unknown))
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(f"{path} cannot be loaded as a WordPiece vocabulary: {error}.") from None
    if backend.token_to_id(unknown) is None:
        raise UserError(f"{path} is not a WordPiece vocabulary: it has no line {unknown}.")
    # With a configuration, the default is that of transformers. Without one, the vocabulary tells.
    is_cased = any(token.isalpha() and token != token.lower() for token in backend.get_vocab())
    lowercase = bool(settings.get("do_lower_case", bool(settings) or not is_cased))
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=bool(settings.get("tokenize_chinese_chars", True)),
        strip_accents=None if (strip := settings.get("strip_accents")) is None else bool(strip),
        lowercase=lowercase,
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    note = (
        f"It is assumed to {'lowercase text' if lowercase else 'keep case'}. "
        f"To change that, set do_lower_case in a {CONFIG_FILE} beside it."
    )
    return _wrap(name, backend, path, _BERT_ROLES, None if "do_lower_case" in settings else note)


def _read_settings(path: Path, known_classes: Collection[str]) -> dict[str, Any]:
    settings = read_settings(path.parent)
    named = str(settings.get("tokenizer_class") or "")
    family = named.removesuffix("Fast").removesuffix("Tokenizer")
    if family not in (*known_classes, "", "PreTrained", "TokenizersBackend"):
        has_json = path.with_name(TOKENIZER_FILE).is_file()
        raise UserError(
            f"{path} belongs to a {named}, whose rules for splitting text are not in its files. "
            + (f"Give the {TOKENIZER_FILE} beside it." if has_json else _CONVERT)
        )
    return settings


def _named_roles(config: dict[str, Any]) -> dict[str, str]:
    """Return the roles that any file gives, since these formats often have only the older ones."""
    return dict(config["named_tokens"] | config["roles"])


def _wrap(
    name: str, backend: Tokenizer, path: Path, usual_roles: dict[str, str], note: str | None
) -> HFTokenizer:
    """Add the tokens that the files beside `path` list, and mark the special ones."""
    for token_id, token in read_added_tokens(path.parent):
        backend.add_tokens([token])
        if backend.token_to_id(token.content) != token_id:
            raise UserError(
                f"{path} does not fit the files beside it, in which {token.content} has the id "
                f"{token_id}. Save or download them all again."
            )
    config = read_config(path.parent)
    # A named token replaces the usual one only if the vocabulary has it.
    listed = [*usual_roles.items(), *_named_roles(config).items()]
    roles = {role: token for role, token in listed if backend.token_to_id(token) is not None}
    others = read_settings(path.parent).get("additional_special_tokens") or []
    added = backend.get_added_tokens_decoder().values()
    marked = {token.content for token in added if token.special}
    special = dict.fromkeys([*roles.values(), *(t for t in others if isinstance(t, str))])
    backend.add_special_tokens([token for token in special if token not in marked])
    return HFTokenizer.wrap(name, backend, **config | {"roles": roles}, note=note)
