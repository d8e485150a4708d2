"""What the cards and reports of extended and trimmed models share."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pipelines.models.base_model import ModelSummary
from pipelines.models.files import is_sentence_transformer
from pipelines.reporting import cards
from pipelines.reporting.report import Location
from pipelines.reporting.tables import Table, markdown_paragraph, markdown_section


def saved_location(model: ModelSummary | None, folder: Path) -> Location:
    """Return how a report loads what is saved in `folder`."""
    if not model:
        return Location(str(folder))
    has_pooling = is_sentence_transformer(str(folder))
    model_class = "SentenceTransformer" if has_pooling else model.loading_class
    return Location(str(folder), str(folder), model_class)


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
        if is_sentence_transformer(str(folder)):
            yield "For a text's vector, use `SentenceTransformer(name)`, which adds the pooling."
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
