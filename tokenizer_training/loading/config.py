"""This module reads `tokenizer_config.json` and the files beside it, such as chat templates."""

import json
from pathlib import Path
from typing import Any

from tokenizer_training.errors import UserError
from tokenizer_training.training.saving import CHAT_TEMPLATE_FILE, CONFIG_FILE

_ROLES = ("bos", "eos", "unk", "pad", "cls", "sep", "mask")
# The other settings are in tokenizer.json already, or belong to a class that is not saved.
_KEPT_SETTINGS = (
    "padding_side",
    "truncation_side",
    "clean_up_tokenization_spaces",
    "response_schema",
    "response_template",
)


def read_config(folder: Path) -> dict[str, Any]:
    """Return what the folder's configuration says, as arguments of `HFTokenizer.wrap`."""
    fields = _parse_file(folder / CONFIG_FILE)
    # Older tokenizers name their special tokens in a file of their own.
    older = _parse_file(folder / "special_tokens_map.json")
    fields["named_tokens"] = older["roles"] | older["named_tokens"] | fields["named_tokens"]
    files = {"default": folder / CHAT_TEMPLATE_FILE}
    files |= {file.stem: file for file in sorted(folder.glob("additional_chat_templates/*.jinja"))}
    try:
        templates = {
            name: file.read_text("utf-8-sig") for name, file in files.items() if file.is_file()
        }
    except UnicodeError:
        raise UserError(f"A chat template in {folder} is not UTF-8. Save it as that.") from None
    if templates.keys() - {"default"}:
        return fields | {"chat_template": _list_templates(templates)}
    return fields | {"chat_template": templates.get("default") or fields["chat_template"]}


def parse_config(config: dict[str, Any]) -> dict[str, Any]:
    """Turn the content of a `tokenizer_config.json` into arguments of `HFTokenizer.wrap`."""
    extra, template = config.get("extra_special_tokens"), config.get("chat_template")
    tokens = {
        key.removesuffix("_token"): token["content"] if isinstance(token, dict) else str(token)
        for key, token in ((extra if isinstance(extra, dict) else {}) | config).items()
        if key.endswith("_token") and token and not isinstance(token, bool)  # Not add_bos_token.
    }
    return {
        "roles": {role: tokens[role] for role in _ROLES if role in tokens},
        "named_tokens": {name: token for name, token in tokens.items() if name not in _ROLES},
        "chat_template": _list_templates(template) if isinstance(template, dict) else template,
        "split_special_tokens": bool(config.get("split_special_tokens")),
        "settings": {key: config[key] for key in _KEPT_SETTINGS if config.get(key)},
    }


def _parse_file(path: Path) -> dict[str, Any]:
    try:
        return parse_config(json.loads(path.read_bytes()) if path.is_file() else {})
    except (ValueError, AttributeError, KeyError):
        raise UserError(f"{path} is not a tokenizer's configuration. Fix or delete it.") from None


def _list_templates(templates: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "template": text} for name, text in templates.items()]
