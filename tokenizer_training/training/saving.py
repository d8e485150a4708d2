"""Write the files from which `AutoTokenizer` loads a tokenizer as it was trained."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokenizer_training.store.folders import write_json

TOKENIZER_FILE, CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
CHAT_TEMPLATE_FILE = "chat_template.jinja"
GENERIC_CLASS = "PreTrainedTokenizerFast"  # This name loads in transformers 4 as well as 5.
GENERIC_CLASS_NAMES = GENERIC_CLASS, "TokenizersBackend"
ChatTemplate = str | list[dict[str, str]]
"""One Jinja template or, as `tokenizer_config.json` lists them, several with their names."""


def save_tokenizer(
    folder: Path,
    tokenizer_json: str,
    roles: Mapping[str, str],
    other_special_tokens: Sequence[str] = (),
    max_length: int | None = None,
    chat_template: ChatTemplate | None = None,
    allow_special: bool = False,
    settings: Mapping[str, object] | None = None,
) -> None:
    """Save a tokenizer. `roles` names its special tokens, as in `{"eos": "<|endoftext|>"}`.

    Without a `pad` role, EOS pads. Text that spells a special token stays plain text, unless
    `allow_special` is set or there is a chat template, which has to spell its markers.
    `settings` has more keys of `tokenizer_config.json`, such as `padding_side`.
    """
    if "pad" not in roles and "eos" in roles:
        roles = {**roles, "pad": roles["eos"]}
    (folder / TOKENIZER_FILE).write_bytes(tokenizer_json.encode())
    config: dict[str, object] = {
        # Without a class, a GPT-2 config beside it would have any tokenizer rebuilt as GPT-2's.
        "tokenizer_class": GENERIC_CLASS,
        "split_special_tokens": not (allow_special or chat_template),
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in roles.items()},
        **(settings or {}),
    }
    if other_special_tokens:
        config["additional_special_tokens"] = list(other_special_tokens)
    if max_length:
        config["model_max_length"] = max_length
    if isinstance(chat_template, str):
        (folder / CHAT_TEMPLATE_FILE).write_bytes(chat_template.encode())
    elif chat_template:
        config["chat_template"] = chat_template
    write_json(folder / CONFIG_FILE, config)
