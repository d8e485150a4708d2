"""The sections that the cards of extended and trimmed models share."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pipelines.models.base_model import ModelSummary
from pipelines.models.files import MODULES_FILE
from pipelines.reporting import cards
from pipelines.reporting.tables import Table, markdown_paragraph, markdown_section


def usage_section(model: ModelSummary | None, folder: Path) -> Iterator[str]:
    """Yield how to load what is saved in `folder`, and how its special tokens behave."""
    yield "## Use"
    if not model:
        yield cards.usage_snippet("AutoTokenizer", 'print(tokenizer("Hello, world!").input_ids)')
    else:
        lines = [f"model = {model.loading_class}.from_pretrained(name)"]
        if model.is_causal:
            lines += [
                "",
                'ids = model.generate(**tokenizer("Hello", return_tensors="pt"), '
                "max_new_tokens=20)",
                "print(tokenizer.decode(ids[0], skip_special_tokens=True))",
            ]
        yield cards.usage_snippet(f"{model.loading_class}, AutoTokenizer", *lines)
        if (folder / MODULES_FILE).exists():
            yield "It also loads in sentence-transformers, as its base does."
    yield from cards.version_caveat(folder)
    yield from cards.special_tokens_section(folder)


def changes_section(tables: Iterable[Table], is_causal: bool) -> Iterator[str]:
    """Yield the tables of before and after."""
    yield "## Before and after"
    for table in tables:
        yield from markdown_section(table, "###")
        if table.note:
            yield markdown_paragraph(f"This was measured on {table.note}.")
    if is_causal:
        yield "Fewer bits per byte are better. The ranges in brackets are 95% confidence intervals."
