"""Describe what `--mix` did, for the terminal, the cards and the reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pipelines.reporting.glossary import BITS_PER_BYTE, BYTES_PER_TOKEN
from pipelines.reporting.tables import Cell, Table, markdown_table, number_cell
from pipelines.reporting.text import format_percent, three_decimals
from tokenizer_training.formatting import format_bytes
from tokenizer_training.held_out.mix import MixedCorpus

Mix = Sequence[MixedCorpus]
WEIGHTED = ", weighted by the mix"
_MANY_EPOCHS = 10
_METRICS = {"bytes_per_token": BYTES_PER_TOKEN, "bits_per_byte": BITS_PER_BYTE}


def mix_table(mix: Mix, title: str = "Training mix") -> Table:
    """Return a table of each corpus's share, and of how it was sampled or repeated to fill it."""
    total = sum(corpus.trained_bytes for corpus in mix)
    rows = [
        [
            Cell(corpus.name),
            number_cell(corpus.share, format_percent),
            number_cell(corpus.train_bytes, format_bytes),
            number_cell(corpus.trained_bytes, format_bytes),
            number_cell(corpus.trained_bytes / total, format_percent),
            number_cell(corpus.epochs, _describe_use),
        ]
        for corpus in mix
    ]
    return Table(title, ["Corpus", "Target", "Available", "Trained on", "Share", "Use"], rows)


def scores_table(mixes: Mapping[str, Mix], metric: str, split: str = "validation") -> Table | None:
    """Return a table of one field of `MixedCorpus` by corpus and tokenizer, if it was measured."""
    rows = [
        [
            Cell(corpora[0].name),
            number_cell(corpora[0].held_out_bytes, format_bytes),
            *(number_cell(getattr(corpus, metric), three_decimals) for corpus in corpora),
        ]
        for corpora in zip(*mixes.values(), strict=True)
    ]
    if all(cell.value is None for row in rows for cell in row[2:]):
        return None
    term = _METRICS[metric]
    title = replace(term, title=f"{term} on each corpus's {split} text")
    return Table(title, ["Corpus", "Text", *mixes], rows)


def is_measured(mix: Mix | None) -> bool:
    """Return whether scores come from the mix's own held-out text, and so are weighted."""
    return any(corpus.held_out_bytes for corpus in mix or ())


def mix_section(mix: Mix | None, name: str, metric: str) -> Iterator[str]:
    """Yield a card's section on the mix that the tokenizer or model `name` was trained on."""
    if not mix:
        return
    yield "### Training mix"
    yield markdown_table(mix_table(mix))
    if scores := scores_table({name: mix}, metric):
        yield f"{scores.title}:"
        yield markdown_table(scores)


def repetition_warnings(mix: Mix | None, consequence: str) -> list[str]:
    """Return a warning for each corpus that its share makes repeat many times."""
    total = sum(corpus.train_bytes for corpus in mix or ())
    return [
        f"{corpus.name} is repeated {corpus.epochs:,.0f} times to fill its share, so "
        f"{consequence}. Lower its share in --mix, or add text to it."
        for corpus in mix or ()
        if corpus.epochs >= _MANY_EPOCHS and corpus.share > corpus.train_bytes / total
    ]


def _describe_use(epochs: float) -> str:
    if epochs >= 1.05:
        return f"repeated {epochs:,.1f}×"
    return "once" if epochs >= 0.995 else f"sampled {format_percent(epochs)}"
