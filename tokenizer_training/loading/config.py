"""Read `tokenizer_config.json` and the files beside it, such as chat templates."""

import json
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from tokenizer_training.errors import UserError
from tokenizer_training.training.saving import CHAT_TEMPLATE_FILE, CONFIG_FILE

_ROLES = ("bos", "eos", "unk", "pad", "cls", "sep", "mask")
# The other settings are in tokenizer.json already, or belong to a class that is not saved.
KEPT_SETTINGS = (
    "padding_side",
    "truncation_side",
    "clean_up_tokenization_spaces",
    "response_schema",
    "response_template",
)
# Older versions of transformers kept parts of the configuration in these.
_SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE = "special_tokens_map.json", "added_tokens.json"
EXTRA_CONFIG_FILES = _SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE
_TOKEN_FIELDS = "content", "single_word", "lstrip", "rstrip", "normalized", "special"


def read_config(folder: Path) -> dict[str, Any]:
    """Return what the folder's configuration says, as arguments of `HFTokenizer.wrap`."""
    fields = _parse_file(folder / CONFIG_FILE)
    older = _parse_file(folder / _SPECIAL_TOKENS_FILE)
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
    length = config.get("model_max_length")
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
        "settings": {key: config[key] for key in KEPT_SETTINGS if config.get(key)},
        # Where there is no limit, transformers writes 1e30.
        "max_length": length if isinstance(length, int) and 0 < length < 1e9 else None,
    }


def read_settings(folder: Path) -> dict[str, Any]:
    """Return the keys and values of the folder's configuration, if it has one."""
    return _read_json(folder / _SPECIAL_TOKENS_FILE) | _read_json(folder / CONFIG_FILE)


def read_added_tokens(folder: Path) -> list[tuple[int, AddedToken]]:
    """Return the added tokens that the folder lists, with their ids and in that order."""
    try:
        listed = _read_json(folder / ADDED_TOKENS_FILE)
        tokens = {int(token_id): AddedToken(text) for text, token_id in listed.items()}
        for token_id, token in read_settings(folder).get("added_tokens_decoder", {}).items():
            tokens[int(token_id)] = AddedToken(**{k: token[k] for k in _TOKEN_FIELDS if k in token})
    except (ValueError, TypeError, AttributeError):
        raise UserError(
            f"The added tokens in {folder} are damaged. Fix {CONFIG_FILE} or {ADDED_TOKENS_FILE}."
        ) from None
    return sorted(tokens.items())


def _parse_file(path: Path) -> dict[str, Any]:
    try:
        return parse_config(_read_json(path))
    except KeyError:
        raise _damaged_error(path) from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise _damaged_error(path)
    return content


def _damaged_error(path: Path) -> UserError:
    return UserError(f"{path} is not a tokenizer's configuration. Fix or delete it.")


def _list_templates(templates: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "template": text} for name, text in templates.items()]
