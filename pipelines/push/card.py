"""The YAML at the top of a card, and the parts of a card that name its repository."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from pipelines.reporting.cards import UNPUBLISHED_NAME, yaml_front_matter
from tokenizer_training.store.card_checksum import has_checksum, has_valid_checksum, with_checksum

# Also that of a copy which was downloaded from another repository.
_NAMING = re.compile(r'^name = "[^"\n]*".*(?=\ntokenizer = AutoTokenizer)', re.MULTILINE)
_LICENSE_KEYS = ("license", "license_name", "license_link")


def card_for_repository(card: str, repo_id: str, license: Mapping[str, Any]) -> str:
    """As it goes to the Hub, with a snippet that loads from there.

    An edited card gets no new seal, so that no later push takes it for one that it may replace.
    """
    is_ours, (data, text) = has_valid_checksum(card), _parsed(card)
    index = data.get("model-index")
    for entry in index if isinstance(index, list) else ():
        if isinstance(entry, dict) and (is_ours or entry.get("name") == UNPUBLISHED_NAME):
            entry["name"] = repo_id.rpartition("/")[2]
    if license:
        data = {key: value for key, value in data.items() if key not in _LICENSE_KEYS}
    front = yaml_front_matter({**license, **data}) + "\n" if data or license else ""
    whole = front + _NAMING.sub(f'name = "{repo_id}"', text, count=1)
    return with_checksum(whole) if is_ours else whole


def is_card(text: str) -> bool:
    """A README that has neither our seal nor metadata was written for something else."""
    return has_checksum(text) or bool(_parsed(text)[0])


def has_sound_metadata(card: str) -> bool:
    return _metadata(card)[0] is not None


def license_of(card: str) -> dict[str, Any]:
    return {key: value for key, value in _parsed(card)[0].items() if key in _LICENSE_KEYS}


def has_only_a_license(card: str) -> bool:
    """As has the card of a repository that was just made on the Hub's own page."""
    data, text = _metadata(card)
    return data is not None and not text.strip() and data.keys() <= {*_LICENSE_KEYS}


def _parsed(card: str) -> tuple[dict[str, Any], str]:
    data, text = _metadata(card)
    return data or {}, text


def _metadata(card: str) -> tuple[dict[str, Any] | None, str]:
    """None where it is no YAML mapping. With the text below it."""
    from huggingface_hub.repocard import REGEX_YAML_BLOCK

    if not (block := REGEX_YAML_BLOCK.search(card)):
        return {}, card
    try:
        data = yaml.safe_load(block[2]) or {}
    except (yaml.YAMLError, ValueError):  # The second for a date that does not exist.
        data = None
    return data if isinstance(data, dict) else None, card[block.end() :]
