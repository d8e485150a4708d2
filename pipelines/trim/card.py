"""Write the card of a trimmed model or tokenizer. It never quotes the corpus."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from pipelines.deriving.card import changes_section, usage_section
from pipelines.deriving.view import describe_repair
from pipelines.reporting import cards
from pipelines.reporting.tables import escape_markdown, markdown_paragraph
from pipelines.trim.result import ID_MAP_FILE, TrimResult
from pipelines.trim.view import before_and_after_tables, describe_choice, verdict
from tokenizer_training.store.provenance import Provenance


def trim_card(provenance: Provenance, folder: Path) -> str:
    """Return the card of what `trim` saved in `folder`."""
    return cards.finish_card(_blocks(provenance, folder), provenance)


def _blocks(provenance: Provenance, folder: Path) -> Iterator[str]:
    result = msgspec.convert(provenance.result, TrimResult)
    is_causal = bool(result.model and result.model.is_causal)
    task = "text-generation" if is_causal else None
    tags = ["vocabulary-trimming", *([] if result.model else ["tokenizer"])]
    yield cards.card_metadata(
        provenance, tags=tags, base_model=result.base_hub_id, pipeline_tag=task, **result.license
    )
    yield f"# {markdown_paragraph(f'{result.base}, trimmed for {result.corpus.name}')}"
    yield from map(markdown_paragraph, verdict(result))
    yield (
        f"Its ids are not those of {escape_markdown(result.base)}: `{ID_MAP_FILE}` lists the old "
        f"id of each. {escape_markdown(cards.describe_license(result.license))}"
    )
    yield from usage_section(result.model, folder)
    yield from changes_section(before_and_after_tables(result), is_causal)
    if result.repair:
        yield describe_repair(result.repair)
    yield from map(markdown_paragraph, [*describe_choice(result), *result.corpus.caveats()])
    yield from cards.limits_section("Which tokens were kept shows which words the corpus has.")
