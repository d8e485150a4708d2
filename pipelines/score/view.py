"""Show a model's scores."""

from collections.abc import Iterator, Sequence

from pipelines.reporting.blocks import Block, Heading, Line, PageOnly
from pipelines.reporting.glossary import BITS_PER_BYTE, PERPLEXITY, Term
from pipelines.reporting.mix import WEIGHTED
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.text import describe_compressor, format_number, split_label, three_decimals
from pipelines.score.result import Score, ScoreResult
from tokenizer_training.formatting import format_bytes, pluralize

_COMPRESSOR = Term(
    "Compressor", "The bits per byte that an ordinary compressor needs for the same text.", "lower"
)


def describe_scores(result: ScoreResult) -> Iterator[Block]:
    """Yield the bits per byte and the perplexity on each corpus."""
    yield Heading(f"Scores of {result.model}", f"context {result.context}, stride {result.stride}")
    for score in result.results:
        weighted = WEIGHTED if score.is_weighted else ""
        text = f"{format_bytes(score.bytes)} of {split_label(score.split)}{weighted}"
        yield Heading(score.domain, f"{text}, {pluralize(score.tokens, 'token')}")
        rows = {"Perplexity": format_number(score.perplexity, 2)}
        if score.bits_per_byte is not None:
            interval = "too little text for a confidence interval"
            if ci := score.interval:
                interval = f"{ci.level:.0%} confidence interval {ci.low:.3f} to {ci.high:.3f}"
            rows = {"Bits per byte": f"{score.bits_per_byte:.4f} ({interval})"} | rows
        yield rows
        if score.bits_per_byte is None:
            yield Line(score.reason or "", "yellow")
        else:
            yield describe_compressor(score.bits_per_byte, score.compressor)
        yield PageOnly(lambda cuts: (Line(str(cut), "yellow") for cut in cuts), score.cuts)
    yield PageOnly(lambda scores: [corpus_scores_table(scores)], result.results)


def corpus_scores_table(scores: Sequence[Score]) -> Table:
    """Return a table of a model's score on each corpus."""
    rows = [
        [
            Cell(score.domain),
            number_cell(score.bytes, format_bytes),
            number_cell(score.bits_per_byte, three_decimals, score.interval),
            number_cell(
                score.compressor.bits_per_byte if score.compressor.is_sound else None,
                three_decimals,
            ),
            number_cell(score.perplexity, lambda perplexity: format_number(perplexity, 1)),
        ]
        for score in scores
    ]
    splits = {split_label(score.split) for score in scores}
    title = f"The model on each corpus's {splits.pop() if len(splits) == 1 else 'text'}"
    return Table(title, ["Corpus", "Text", BITS_PER_BYTE, _COMPRESSOR, PERPLEXITY], rows)


def describe_score(score: Score) -> list[str]:
    """Return a score as sentences, for a run's summary and a model's card."""
    weighted = WEIGHTED if score.is_weighted else ""
    start = f"On {format_bytes(score.bytes)} of {split_label(score.split)}{weighted}:"
    perplexity = f"perplexity {score.perplexity:,.1f}."
    if score.bits_per_byte is None:
        return [f"{start} {perplexity}", score.reason or ""]
    return [
        f"{start} {score.bits_per_byte:.3f} bits per byte, {perplexity}",
        describe_compressor(score.bits_per_byte, score.compressor),
    ]
