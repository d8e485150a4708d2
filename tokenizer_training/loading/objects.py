"""This module copies a caller's `tokenizers` or `transformers` tokenizer, which stays as it was."""

from pathlib import Path
from typing import Any, Protocol

from tokenizers import Tokenizer

from tokenizer_training.errors import UserError
from tokenizer_training.loading.config import KEPT_SETTINGS, parse_config
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import path_exists


class TransformersTokenizer(Protocol):
    """This stands for a tokenizer of `transformers`, which this package does not import."""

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
