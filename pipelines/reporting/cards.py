"""The card of a tokenizer or a model. It has recorded figures, and never quotes the corpus."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from pipelines.reporting.tables import markdown_paragraph
from pipelines.reporting.text import percent
from tokenizer_training.store.card_checksum import with_checksum
from tokenizer_training.store.provenance import Provenance

_LIMITS = (
    "Good compression, or an exact round trip, shows no understanding of the text.",
    "The figures hold for text like the training corpus, and say nothing of downstream tasks.",
)

NAME_LINE = 'name = "."  # this folder'
UNPUBLISHED_NAME = "unpublished"


def usage_snippet(imports: str, *lines: str) -> str:
    start = f"from transformers import {imports}", "", NAME_LINE
    tokenizer = "tokenizer = AutoTokenizer.from_pretrained(name)"
    return "\n".join(["```python", *start, tokenizer, *lines, "```"])


def describe_holdout(provenance: Provenance) -> str:
    share = percent(provenance.settings["holdout"])
    return share + ", and another corpus for validation" * bool(provenance.settings["validation"])


def limits_section(*own: str) -> Iterator[str]:
    yield "## Limits"
    yield "\n".join(f"- {limit}" for limit in (*own, *_LIMITS))


def card_metadata(provenance: Provenance, *, tags: list[str], **more: Any) -> str:
    from huggingface_hub import ModelCardData

    # The Hub links each of `datasets`, so a local file has no place there.
    on_the_hub = [*dict.fromkeys(one.hub_id for one in provenance.sources if one.hub_id)]
    data = ModelCardData(
        library_name="transformers", datasets=on_the_hub or None, tags=["subwordlab", *tags], **more
    )
    return yaml_front_matter(data.to_dict())


def yaml_front_matter(data: dict[str, Any]) -> str:
    return f"---\n{yaml.safe_dump(data, sort_keys=False, allow_unicode=True)}---"


def choice_section(blocks: Sequence[str]) -> list[str]:
    """Return the section on how a run chose its tokenizer. Outside a run, `blocks` is empty."""
    unknown = "No comparison with other tokenizers is on record here."
    return ["## The choice of tokenizer", *(blocks or [unknown])]


def finish_card(blocks: Iterable[str], provenance: Provenance) -> str:
    """Join a card's Markdown blocks, and add the library versions and the checksum."""
    versions = ", ".join(f"{name} {number}" for name, number in provenance.libraries.items())
    return with_checksum("\n\n".join([*blocks, markdown_paragraph(f"Made with {versions}.")]))
