"""Copy a tokenizer from an object or to a folder, with what its class in transformers implies."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from tokenizers import Tokenizer

from tokenizer_training.errors import UserError
from tokenizer_training.loading.config import KEPT_SETTINGS, parse_config
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import path_exists
from tokenizer_training.training.algorithms.base import END_OF_TEXT
from tokenizer_training.training.saving import save_tokenizer

# BERT's and RoBERTa's tokenizers leave these roles for their classes in transformers to name.
_USUAL_ROLES = {
    **{f"[{role.upper()}]": role for role in ("unk", "pad", "cls", "sep", "mask")},
    **{f"<{role}>": role for role in ("unk", "pad", "mask")},
    "<s>": "bos",
}


class TransformersTokenizer(Protocol):
    """A tokenizer of `transformers`, which this package does not import."""

    name_or_path: str


def load_object(label: str | None, source: Any) -> HFTokenizer:
    """Copy a tokenizer. Without a label, it is named after its origin, or else as `bpe-4096`."""
    kind, original = type(source).__name__, getattr(source, "backend_tokenizer", source)
    if not hasattr(original, "to_str"):
        if hasattr(source, "name_or_path") and hasattr(source, "get_vocab"):
            raise UserError(
                f"A {kind} is not built on the tokenizers library: it has no backend_tokenizer. "
                "Give its vocabulary file instead, if it has one."
            )
        raise UserError(
            "A tokenizer must be a path, a Hub id, a tokenizers.Tokenizer or a tokenizer of "
            f"transformers, not an object of type {kind}."
        )
    try:
        backend = Tokenizer.from_str(original.to_str())
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(f"{label or f'The {kind}'} cannot be copied: {error}.") from None
    origin = str(getattr(source, "name_or_path", ""))
    origin = Path(origin).resolve().name if path_exists(origin) else origin
    name = label or origin or f"{type(backend.model).__name__.lower()}-{backend.get_vocab_size()}"
    keys = "chat_template", "split_special_tokens", "model_max_length", *KEPT_SETTINGS
    config = {key: getattr(source, key, None) for key in keys}
    fields = parse_config(getattr(source, "special_tokens_map", {}) | config)
    return HFTokenizer.wrap(name, backend, **fields)


def implied_roles(tokenizer: HFTokenizer) -> dict[str, str]:
    """Return a pretrained tokenizer's roles, with those that its class would name."""
    defaults = {}
    if tokenizer.roles == {"eos": END_OF_TEXT}:  # GPT-2's configuration names no token at all.
        defaults = {"bos": END_OF_TEXT, "unk": END_OF_TEXT}
    if len(frame := tokenizer.backend.encode("").tokens) == 2:
        defaults = {"cls": frame[0], "sep": frame[1]}
    return roles_to_save(tokenizer, defaults)


def roles_to_save(tokenizer: HFTokenizer, defaults: Mapping[str, str]) -> dict[str, str]:
    """Return the special tokens by their roles, with `defaults` for those that it does not name."""
    usual = {_USUAL_ROLES[t]: t for t in tokenizer.special_tokens if t in _USUAL_ROLES}
    implied = {**defaults, **usual}
    if "bos_token" in str(tokenizer.chat_template):  # It must not change what a template writes.
        implied.pop("bos", None)
    # transformers would add an unknown token to the vocabulary, beyond the embedding table.
    named = {
        name: token
        for name, token in tokenizer.named_tokens.items()
        if tokenizer.backend.token_to_id(token) is not None
    }
    return implied | named | tokenizer.roles


def save_like_base(tokenizer: HFTokenizer, folder: Path) -> None:
    """Save a pretrained model's tokenizer, so that it goes on giving that model the same inputs."""
    backend, roles, settings = tokenizer.backend, implied_roles(tokenizer), dict(tokenizer.settings)
    # BERT is told which text is the second.
    if len(backend.encode("").ids) == 2 and any(backend.encode("", "").type_ids):
        settings["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    save_with_roles(replace(tokenizer, settings=settings), folder, roles, tokenizer.max_length)


def save_with_roles(
    tokenizer: HFTokenizer, folder: Path, roles: Mapping[str, str], max_length: int | None
) -> None:
    """Save a tokenizer with its chat template and its settings."""
    save_tokenizer(
        folder,
        tokenizer.backend.to_str(pretty=True),
        roles,
        [token for token in tokenizer.special_tokens if token not in roles.values()],
        max_length,
        tokenizer.chat_template,
        allow_special=not tokenizer.split_special_tokens,
        settings=tokenizer.settings,
    )
