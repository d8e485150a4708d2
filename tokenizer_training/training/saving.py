"""The files by which `AutoTokenizer` loads a tokenizer as it was trained."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokenizer_training.store.folders import write_json

TOKENIZER_FILE, CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"


def save_tokenizer(
    folder: Path,
    tokenizer_json: str,
    roles: Mapping[str, str],
    other_special_tokens: Sequence[str] = (),
    longest_input: int | None = None,
) -> None:
    """`roles` is such as `{"eos": "<|endoftext|>"}`."""
    (folder / TOKENIZER_FILE).write_bytes(tokenizer_json.encode())
    config: dict[str, object] = {
        # Without a class, a GPT-2 config beside it would have any tokenizer rebuilt as GPT-2's.
        # This name loads in transformers 4 as well as 5.
        "tokenizer_class": "PreTrainedTokenizerFast",
        # Text that spells a special token is text.
        "split_special_tokens": True,
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in roles.items()},
    }
    if other_special_tokens:
        config["additional_special_tokens"] = list(other_special_tokens)
    if longest_input:
        config["model_max_length"] = longest_input
    write_json(folder / CONFIG_FILE, config)
