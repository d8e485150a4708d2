"""Show a model's scores."""

from collections.abc import Iterator, Sequence

from pipelines.reporting.glossary import BITS_PER_BYTE, PERPLEXITY, Term
from pipelines.reporting.mix import WEIGHTED
from pipelines.reporting.report import Block, Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_facts, print_heading, print_line
from pipelines.reporting.text import describe_compressor, format_number, split_label, three_decimals
from pipelines.score.result import Score, ScoreResult
from tokenizer_training.formatting import format_bytes, pluralize

_COMPRESSOR = Term(
    "Compressor", "The bits per byte that an ordinary compressor needs for the same text.", "lower"
)


def print_score(result: ScoreResult) -> None:
    """Print the bits per byte and the perplexity on each corpus."""
    print_heading(f"Scores of {result.model}", f"context {result.context}, stride {result.stride}")
    for score in result.results:
        print_heading(
            score.domain,
            f"{format_bytes(score.bytes)} of {split_label(score.split)}, "
            f"{pluralize(score.tokens, 'token')}",
        )
        rows = {"Perplexity": format_number(score.perplexity, 2)}
        if score.bits_per_byte is not None:
            interval = "too little text for a confidence interval"
            if ci := score.interval:
                interval = f"{ci.level:.0%} confidence interval {ci.low:.3f} to {ci.high:.3f}"
            rows = {"Bits per byte": f"{score.bits_per_byte:.4f} ({interval})"} | rows
        print_facts(rows)
        if score.bits_per_byte is None:
            print_line(score.reason or "", "yellow")
        else:
            print_line(describe_compressor(score.bits_per_byte, score.compressor))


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


def _blocks(result: ScoreResult) -> Iterator[Block]:
    yield f"Scores of {result.model}"
    for score in result.results:
        yield " ".join([f"{score.domain}.", *describe_score(score), *map(str, score.cuts)])
    yield corpus_scores_table(result.results)


REPORT = Report.of_blocks(_blocks)
