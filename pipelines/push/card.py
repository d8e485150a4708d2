"""Adapt a card to its repository: the name in its snippet, and its YAML metadata."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from pipelines.models.files import LICENSE_KEYS
from pipelines.push.options import PushOptions
from pipelines.reporting.cards import UNPUBLISHED_NAME, yaml_front_matter
from tokenizer_training.store.fingerprints import has_valid_checksum, with_checksum

# This also matches the name in a card that was downloaded from another repository.
_NAME_LINE = re.compile(r'^name = "[^"\n]*".*(?=\ntokenizer = AutoTokenizer)', re.MULTILINE)


def card_to_send(local: str, remote: str | None, repo_id: str, options: PushOptions) -> str | None:
    """Return the `local` card with the user's licence, or None if the `remote` card is kept."""
    if remote is not None and options.card == "keep":
        return None
    license = _read_license(local) or _read_license(remote or "")
    if options.license not in (None, license.get("license")):
        license = {"license": options.license}
    return card_for_repository(local, repo_id, license)


def card_for_repository(card: str, repo_id: str, license: Mapping[str, Any]) -> str:
    """Return the card with this licence metadata, and with snippets that load `repo_id`."""
    is_unedited, (metadata, body) = has_valid_checksum(card), parse_card(card)
    metadata = metadata or {}
    index = metadata.get("model-index")
    for entry in index if isinstance(index, list) else ():
        if isinstance(entry, dict) and (is_unedited or entry.get("name") == UNPUBLISHED_NAME):
            entry["name"] = repo_id.rpartition("/")[2]
    if license:
        metadata = {**license, **{k: v for k, v in metadata.items() if k not in LICENSE_KEYS}}
    front_matter = yaml_front_matter(metadata) + "\n" if metadata else ""
    if first := _NAME_LINE.search(body):  # A user's own snippet may load another repository.
        ours = f'name = "{repo_id}"'
        body = _NAME_LINE.sub(lambda line: ours if line[0] == first[0] else line[0], body)
    card = front_matter + body
    # An edited card gets no new checksum, so that no later push replaces it without asking.
    return with_checksum(card) if is_unedited else card


def has_only_a_license(card: str) -> bool:
    """Tell whether the card is as bare as that of a repository just made on the Hub's website."""
    metadata, body = parse_card(card)
    return metadata is not None and not body.strip() and metadata.keys() <= LICENSE_KEYS


def parse_card(card: str) -> tuple[dict[str, Any] | None, str]:
    """Return the metadata, or None if it is not a valid YAML mapping, and the text below it."""
    from huggingface_hub.repocard import REGEX_YAML_BLOCK

    if not (block := REGEX_YAML_BLOCK.search(card)):
        return {}, card
    try:
        metadata = yaml.safe_load(block[2]) or {}
    except (yaml.YAMLError, ValueError):  # A date that does not exist raises ValueError.
        metadata = None
    return metadata if isinstance(metadata, dict) else None, card[block.end() :]


def _read_license(card: str) -> dict[str, Any]:
    return {k: v for k, v in (parse_card(card)[0] or {}).items() if k in LICENSE_KEYS}
