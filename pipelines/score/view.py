"""This module shows a model's scores."""

from pipelines.reporting.terminal import print_facts, print_heading, print_line
from pipelines.reporting.text import describe_compressor, format_number, split_label
from pipelines.score.result import Score, ScoreResult
from tokenizer_training.formatting import format_bytes, pluralize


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


def describe_score(score: Score) -> list[str]:
    """Return a score as sentences, for a run's summary and a model's card."""
    start = f"On {format_bytes(score.bytes)} of {split_label(score.split)}:"
    perplexity = f"perplexity {score.perplexity:,.1f}."
    if score.bits_per_byte is None:
        return [f"{start} {perplexity}", score.reason or ""]
    return [
        f"{start} {score.bits_per_byte:.3f} bits per byte, {perplexity}",
        describe_compressor(score.bits_per_byte, score.compressor),
    ]
