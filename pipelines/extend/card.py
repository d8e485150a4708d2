"""Write the card of an extended model or tokenizer. It never quotes the corpus."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from pipelines.deriving.card import changes_section, usage_section
from pipelines.deriving.view import describe_repair
from pipelines.extend.result import ExtendResult
from pipelines.extend.verdict import describe_advice, verdict
from pipelines.extend.view import before_and_after_tables
from pipelines.pretrain.card import MODEL_LIMITS, training_section
from pipelines.reporting import cards
from pipelines.reporting.tables import markdown_paragraph
from tokenizer_training.formatting import pluralize
from tokenizer_training.store.provenance import Provenance


def extension_card(provenance: Provenance, folder: Path) -> str:
    """Return the card of what `extend` saved in `folder`."""
    return cards.finish_card(_blocks(provenance, folder), provenance)


def _blocks(provenance: Provenance, folder: Path) -> Iterator[str]:
    result = msgspec.convert(provenance.result, ExtendResult)
    is_causal = bool(result.model and result.model.is_causal)
    task = "text-generation" if is_causal else None
    tags = ["vocabulary-extension", *([] if result.model else ["tokenizer"])]
    yield cards.card_metadata(
        provenance, tags=tags, base_model=result.base_hub_id, pipeline_tag=task, **result.license
    )
    yield f"# {markdown_paragraph(f'{result.base}, extended for {result.corpus.name}')}"
    yield from map(markdown_paragraph, verdict(result))
    terms = cards.describe_license(result.license)
    yield markdown_paragraph(
        f"This is {result.base} with {pluralize(result.added, 'token')} after its own "
        f"{result.base_vocab_size:,}, which all keep their ids. {terms}"
    )
    yield from usage_section(result.model, folder)
    yield from changes_section(before_and_after_tables(result), is_causal)
    if result.repair:
        yield describe_repair(result.repair)
    if not result.terms:
        yield markdown_paragraph(describe_advice(result))
    if result.training:
        yield from training_section(provenance, result.training)
    else:
        yield from map(markdown_paragraph, result.corpus.caveats())
    yield from cards.limits_section(
        "Its new tokens are pieces of the training text.", *(MODEL_LIMITS if is_causal else ())
    )
