"""The YAML at the top of a card, and the parts of a card that name its repository."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from pipelines.results.models import PretrainResult, Score
from pipelines.results.tokenizers import TrainedTokenizer
from pipelines.writing.text import harmless
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.store.seals import had_seal, is_sealed, sealed

NAME_LINE = 'name = "."  # this folder'
# Also that of a copy which was downloaded from another repository.
_NAMING = re.compile(r'^name = "[^"\n]*".*(?=\ntokenizer = AutoTokenizer)', re.MULTILINE)
_LICENSE_KEYS = ("license", "license_name", "license_link")
_UNNAMED = "unpublished"


def of_tokenizer(provenance: Provenance, tokenizer: TrainedTokenizer) -> str:
    return _front(provenance, tags=["tokenizer", tokenizer.algorithm])


def of_model(provenance: Provenance, model: PretrainResult, score: Score | None) -> str:
    from huggingface_hub import EvalResult

    figures = {"bits_per_byte": model.validation_bits_per_byte}
    if score:
        figures = {"bits_per_byte": score.bits_per_byte, "perplexity": score.perplexity}
    split = score.split if score else "validation"
    (first, *others) = provenance.sources
    is_own_text = split == "test" or not provenance.settings["validation"]
    results = [
        EvalResult(
            task_type="text-generation",
            dataset_type=(is_own_text and not others and first.hub_id) or "custom",
            # Not the data set's own split of that name, so it is no `dataset_split`.
            dataset_name=harmless(
                f"{model.corpus.name}, held-out {split} text" if is_own_text else "validation text"
            ),
            metric_type=name,
            metric_name=name.replace("_", " ").capitalize(),
            metric_value=round(value, 4),
        )
        for name, value in figures.items()
        if value is not None
    ]
    index = {"model_name": _UNNAMED, "eval_results": results} if results else {}
    return _front(provenance, tags=["gpt2"], pipeline_tag="text-generation", **index)


def addressed(card: str, repo_id: str, license: Mapping[str, Any]) -> str:
    """As it goes to the Hub, with a snippet that loads from there.

    An edited card gets no new seal, so that no later push takes it for one that it may replace.
    """
    is_ours, (data, text) = is_sealed(card), _parsed(card)
    index = data.get("model-index")
    for entry in index if isinstance(index, list) else ():
        if isinstance(entry, dict) and (is_ours or entry.get("name") == _UNNAMED):
            entry["name"] = repo_id.rpartition("/")[2]
    if license:
        data = {key: value for key, value in data.items() if key not in _LICENSE_KEYS}
    front = _as_yaml({**license, **data}) + "\n" if data or license else ""
    whole = front + _NAMING.sub(f'name = "{repo_id}"', text, count=1)
    return sealed(whole) if is_ours else whole


def is_card(text: str) -> bool:
    """A README that has neither our seal nor metadata was written for something else."""
    return had_seal(text) or bool(_parsed(text)[0])


def has_sound_metadata(card: str) -> bool:
    return _metadata(card)[0] is not None


def license_of(card: str) -> dict[str, Any]:
    return {key: value for key, value in _parsed(card)[0].items() if key in _LICENSE_KEYS}


def has_only_a_license(card: str) -> bool:
    """As has the card of a repository that was just made on the Hub's own page."""
    data, text = _metadata(card)
    return data is not None and not text.strip() and data.keys() <= {*_LICENSE_KEYS}


def _front(provenance: Provenance, *, tags: list[str], **more: Any) -> str:
    from huggingface_hub import ModelCardData

    # The Hub links each of `datasets`, so a local file has no place there.
    on_the_hub = [*dict.fromkeys(one.hub_id for one in provenance.sources if one.hub_id)]
    data = ModelCardData(
        library_name="transformers", datasets=on_the_hub or None, tags=["subwordlab", *tags], **more
    )
    return _as_yaml(data.to_dict())


def _as_yaml(data: dict[str, Any]) -> str:
    return f"---\n{yaml.safe_dump(data, sort_keys=False, allow_unicode=True)}---"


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
