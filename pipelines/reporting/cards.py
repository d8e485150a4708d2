"""The parts that tokenizer and model cards share. No card quotes the corpus."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from pipelines.reporting.tables import escape_markdown, markdown_paragraph
from pipelines.reporting.text import format_percent
from tokenizer_training.loading.files import load_json
from tokenizer_training.runtimes.portability import tokenizers_1_obstacle
from tokenizer_training.store.fingerprints import with_checksum
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.training.saving import TOKENIZER_FILE

_LIMITS = (
    "Good compression, or an exact round trip, shows no understanding of the text.",
    "The results hold for text like the training corpus, and say nothing of downstream tasks.",
)
UNPUBLISHED_NAME = "unpublished"


def usage_snippet(imports: str, *lines: str) -> str:
    """Return a Python code block that loads the folder's tokenizer and then runs `lines`."""
    start = f"from transformers import {imports}", "", 'name = "."  # this folder'
    tokenizer = "tokenizer = AutoTokenizer.from_pretrained(name)"
    return "\n".join(["```python", *start, tokenizer, *lines, "```"])


def version_caveat(folder: Path) -> list[str]:
    """Return a paragraph if `tokenizers` 1.0 refuses the tokenizer that is saved in `folder`."""
    if not tokenizers_1_obstacle(load_json(folder.name, folder / TOKENIZER_FILE)):
        return []
    return [
        "The tokenizer loads in the `tokenizers` library before version 1.0, such as 0.23. Version "
        '1.0 refuses any byte-level tokenizer but BPE, so use `pip install "tokenizers<1"`.'
    ]


def special_tokens_section(folder: Path) -> list[str]:
    """Return the section on how the tokenizer that is saved in `folder` behaves in transformers."""
    tokenizer = load_json(folder.name, folder / TOKENIZER_FILE)
    eos, pad = tokenizer.roles.get("eos"), tokenizer.roles.get("pad")
    if tokenizer.split_special_tokens:
        behavior = "Text that spells a special token stays plain text."
    else:
        behavior = (
            "Text that spells a special token becomes that token's id. To keep such text plain, "
            "as you should with text that you do not trust, pass `split_special_tokens=True`."
        )
    lines = []
    if not eos:
        ending = "There is no EOS token."
    else:
        ending = f"The EOS token is {escape_markdown(eos)}"
        if tokenizer.backend.encode("a").ids[-1:] == [tokenizer.role_id("eos")]:
            ending += ", and the tokenizer appends it to every text."
        elif tokenizer.split_special_tokens:
            ending += ". Append it by its id, since `text + tokenizer.eos_token` would spell it."
            lines.append('ids = tokenizer("Hello").input_ids + [tokenizer.eos_token_id]')
        else:
            ending += ". To append it, add it to the text."
            lines.append('ids = tokenizer("Hello" + tokenizer.eos_token).input_ids')
    if not pad:
        padding = "There is no pad token, so set `pad_token` before you pad a batch."
    elif pad == eos:
        padding = "EOS also pads, so tell padding from text by `attention_mask`, and not by its id."
    else:
        padding = f"The pad token is {escape_markdown(pad)}."
    if pad:
        lines.append('batch = tokenizer(["Hello", "Hello, world!"], padding=True)')
    if tokenizer.default_chat_template:
        lines.append('messages = [{"role": "user", "content": "Hello"}]')
        lines.append("chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True)")
    snippet = [usage_snippet("AutoTokenizer", *lines)] if lines else []
    return ["## Special tokens", behavior, f"{ending} {padding}", *snippet]


def describe_holdout(provenance: Provenance) -> str:
    """Say how much of the corpus was held out."""
    share = format_percent(provenance.settings["holdout"])
    has_validation_corpus = provenance.settings["validation"]
    return f"{share}, and another corpus for validation" if has_validation_corpus else share


def describe_license(license: Mapping[str, str]) -> str:
    """Say which licence a base has passed on, given the licence fields of its card."""
    if name := license.get("license_name") or license.get("license"):
        return f"The base's licence, {name}, applies to it too."
    return "The base's card names no licence, so check its terms before you share this."


def limits_section(*limits: str) -> list[str]:
    """Return the Limits section: the given limits, and then those that every card has."""
    return ["## Limits", "\n".join(f"- {limit}" for limit in (*limits, *_LIMITS))]


def card_metadata(provenance: Provenance, *, tags: list[str], **extra: Any) -> str:
    """Return a card's metadata for the Hub. `extra` has more fields of `ModelCardData`."""
    from huggingface_hub import ModelCardData

    # The Hub links each of `datasets`, so a local file has no place there.
    hub_ids = [*dict.fromkeys(source.hub_id for source in provenance.sources if source.hub_id)]
    data = ModelCardData(
        library_name="transformers", datasets=hub_ids or None, tags=["subwordlab", *tags], **extra
    )
    return yaml_front_matter(data.to_dict())


def yaml_front_matter(data: dict[str, Any]) -> str:
    """Format metadata as the YAML block at the top of a card."""
    return f"---\n{yaml.safe_dump(data, sort_keys=False, allow_unicode=True)}---"


def choice_section(blocks: Sequence[str]) -> list[str]:
    """Return the section on how a run chose its tokenizer. Outside a run, `blocks` is empty."""
    unknown = "No comparison with other tokenizers is on record here."
    return ["## The choice of tokenizer", *(blocks or [unknown])]


def finish_card(blocks: Iterable[str], provenance: Provenance) -> str:
    """Join a card's Markdown blocks, and add the library versions and the checksum."""
    versions = ", ".join(f"{name} {version}" for name, version in provenance.libraries.items())
    return with_checksum("\n\n".join([*blocks, markdown_paragraph(f"Made with {versions}.")]))
