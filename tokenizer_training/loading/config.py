"""This module reads `tokenizer_config.json` and the chat templates beside it."""

import json
from pathlib import Path
from typing import Any

from tokenizer_training.errors import UserError
from tokenizer_training.training.saving import CHAT_TEMPLATE_FILE, CONFIG_FILE

_ROLES = ("bos", "eos", "unk", "pad", "cls", "sep", "mask")


def read_config(folder: Path) -> dict[str, Any]:
    """Return what the folder's configuration says, as arguments of `HFTokenizer.wrap`."""
    path = folder / CONFIG_FILE
    try:
        config = json.loads(path.read_bytes()) if path.is_file() else {}
        tokens = {role: config[f"{role}_token"] for role in _ROLES if config.get(f"{role}_token")}
        roles = {role: t["content"] if isinstance(t, dict) else t for role, t in tokens.items()}
    except (ValueError, AttributeError, KeyError):
        raise UserError(f"{path} is not a tokenizer's configuration. Fix or delete it.") from None
    files = {"default": folder / CHAT_TEMPLATE_FILE}
    files |= {file.stem: file for file in sorted(folder.glob("additional_chat_templates/*.jinja"))}
    try:
        templates = {
            name: file.read_text("utf-8") for name, file in files.items() if file.is_file()
        }
    except UnicodeError:
        raise UserError(f"A chat template in {folder} is not UTF-8. Save it as that.") from None
    if templates.keys() - {"default"}:
        named = [{"name": name, "template": text} for name, text in templates.items()]
        return {"roles": roles, "chat_template": named}
    return {
        "roles": roles,
        "chat_template": templates.get("default") or config.get("chat_template"),
    }
