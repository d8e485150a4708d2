"""Write the card of an extended model or tokenizer. It never quotes the corpus."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from pipelines.extend.result import ExtendResult
from pipelines.extend.verdict import describe_advice, verdict
from pipelines.extend.view import before_and_after_tables
from pipelines.pretrain.card import MODEL_LIMITS, training_section
from pipelines.reporting import cards
from pipelines.reporting.tables import markdown_paragraph, markdown_section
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
    yield "## Use"
    yield _usage(result)
    yield from cards.version_caveat(folder)
    yield from cards.special_tokens_section(folder)
    yield "## Before and after"
    for table in before_and_after_tables(result):
        yield from markdown_section(table, "###")
        yield markdown_paragraph(f"This was measured on {table.note}.")
    if is_causal:
        yield "Fewer bits per byte are better. The ranges in brackets are 95% confidence intervals."
    if not result.terms:
        yield markdown_paragraph(describe_advice(result))
    if result.training:
        yield from training_section(provenance, result.training)
    else:
        yield from map(markdown_paragraph, result.corpus.caveats())
    yield from cards.limits_section(
        "Its new tokens are pieces of the training text.", *(MODEL_LIMITS if is_causal else ())
    )


def _usage(result: ExtendResult) -> str:
    if not result.model:
        return cards.usage_snippet("AutoTokenizer", 'print(tokenizer("Hello, world!").input_ids)')
    model_class = result.model.loading_class
    lines = [f"model = {model_class}.from_pretrained(name)"]
    if result.model.is_causal:
        lines += [
            "",
            'ids = model.generate(**tokenizer("Hello", return_tensors="pt"), max_new_tokens=20)',
            "print(tokenizer.decode(ids[0], skip_special_tokens=True))",
        ]
    return cards.usage_snippet(f"{model_class}, AutoTokenizer", *lines)
