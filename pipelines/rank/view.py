"""Show a ranking in the terminal, and in HTML, Markdown and CSV reports."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from markupsafe import Markup

from pipelines.rank.result import Ranked, RankResult
from pipelines.reporting import tables
from pipelines.reporting.charts import new_axes, series_style, to_svg
from pipelines.reporting.glossary import BITS_PER_BYTE, BYTES_PER_TOKEN, Term
from pipelines.reporting.mix import WEIGHTED, is_measured, mix_table, scores_table
from pipelines.reporting.report import Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_heading, print_line, print_table, print_tables
from pipelines.reporting.text import split_label, three_decimals
from tokenizer_training.formatting import abbreviate, format_bytes, pluralize

_BIGRAM = Term(
    "Bigram",
    "The bits per byte of a model that sees only the token before. Unless each model clearly beats "
    "it, the models are undertrained and the ranking is preliminary.",
    "lower",
)


def print_ranking(result: RankResult) -> None:
    """Print the recommendation, then the places and what each model was given, and the verdict."""
    print_line(result.recommendation, "bold")
    text = f"{format_bytes(result.scored_bytes)} of {split_label(result.split)}"
    weighted = WEIGHTED if is_measured(result.results[0].mix) else ""
    print_heading(f"Ranking on {result.corpus.name}", text + weighted)
    print_line(describe_setup(result), "dim")
    places = [
        [
            ranked.tokenizer,
            str(ranked.place),
            f"{ranked.bits_per_byte:.3f}{tables.format_margin(ranked.interval)}",
            tables.format_gap(ranked),
            three_decimals(ranked.bigram_bits_per_byte),
            three_decimals(ranked.bytes_per_token),
        ]
        for ranked in result.results
    ]
    print_table(["Tokenizer", "Place", "Bits/byte", "Behind", "Bigram", "Bytes/token"], places)
    print_line("")
    costs = [[cell.text for cell in row] for row in costs_table(result).rows]
    headers = "Each model", "Steps", "Text", "Tokens", "Epochs", "FLOPs", "Params", "Context"
    print_table(headers, [[*others, f"{context} B"] for *others, context in costs])
    print_tables(*mix_tables(result))
    for excluded in result.excluded:
        print_line(f"Excluded: {excluded.tokenizer}. {excluded.reason}", "yellow")
    print_line(f"\n{result.verdict}")


def ranking_curves(results: Sequence[Ranked]) -> Markup:
    """Plot each tokenizer's learning curve, as the mean over its seeds."""
    axes = new_axes("Share of the budget", "Bits per byte")
    for index, ranked in enumerate(results):
        shares = [point.step / ranked.steps for point in ranked.runs[0].curve]
        curves = [run.curve for run in ranked.runs]
        values = [[point.validation_bits_per_byte or 0 for point in curve] for curve in curves]
        axes.plot(shares, np.mean(values, axis=0), linewidth=1, markersize=4, **series_style(index))
    axes.xaxis.set_major_formatter("{x:.0%}")
    return to_svg(axes)


def seeds_plot(results: Sequence[Ranked]) -> Markup:
    """Plot the bits per byte of every model, with a row for each tokenizer."""
    axes = new_axes("Bits per byte of each model", "")
    for index, ranked in enumerate(results):
        values = [seed.bits_per_byte for seed in ranked.runs]
        axes.plot(values, [-index] * len(values), linestyle="", alpha=0.8, **series_style(index))
    axes.set(yticks=[], ylim=(0.4 - len(results), 0.6))
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    return to_svg(axes)


def describe_setup(result: RankResult) -> str:
    """Say in a sentence which model was trained, and what was held equal."""
    plan, seeds = result.plan, pluralize(len(result.results[0].runs), "seed")
    equal = "FLOPs" if result.equal == "flops" else "text"
    return f"The model is GPT-2 of size {plan.size} ({plan.shape}), with equal {equal} and {seeds}."


def places_table(result: RankResult) -> Table:
    """Return the table of scores and places."""
    places = [
        [
            Cell(ranked.tokenizer),
            number_cell(ranked.bits_per_byte, three_decimals, ranked.interval),
            *tables.standing_cells(ranked),
            number_cell(ranked.bigram_bits_per_byte, three_decimals),
            number_cell(ranked.bytes_per_token, three_decimals),
        ]
        for ranked in result.results
    ]
    headers = [BITS_PER_BYTE, *tables.STANDING_HEADERS, _BIGRAM, BYTES_PER_TOKEN]
    note = (
        "A score is the mean over the seeds, and the ends of documents count. Its interval covers "
        "both other seeds and other text."
    )
    return Table("Places", ["Tokenizer", *headers], places, note, [result.recommended or ""])


def costs_table(result: RankResult) -> Table:
    """Return the table of the steps, text and FLOPs that each model got."""
    costs = [
        [
            Cell(ranked.tokenizer),
            number_cell(ranked.steps),
            number_cell(ranked.trained_bytes, format_bytes),
            number_cell(ranked.trained_tokens, abbreviate),
            number_cell(ranked.epochs, lambda epochs: f"{epochs:.2f}"),
            number_cell(ranked.flops, abbreviate),
            number_cell(ranked.parameters, abbreviate),
            number_cell(ranked.context_bytes),
        ]
        for ranked in result.results
    ]
    headers = "Steps", "Text", "Tokens", "Epochs", "FLOPs", "Parameters", "Context, bytes"
    return Table("What each model was given", ["Tokenizer", *headers], costs)


def mix_tables(result: RankResult) -> list[Table]:
    """Return the tables of a mix: what the leader's models got, and the scores on each corpus."""
    mixes = {ranked.tokenizer: ranked.mix for ranked in result.results if ranked.mix}
    if not mixes:
        return []
    (leader, mix), *_ = mixes.items()
    trained = mix_table(mix, f"Training mix of each model on {leader}")
    scores = scores_table(mixes, "bits_per_byte", result.split)
    note = "The places follow the mean of these, weighted by share."
    return [trained, replace(scores, note=note)] if scores else [trained]


def _markdown_blocks(result: RankResult) -> Iterator[str]:
    yield f"# Tokenizers ranked on {tables.escape_markdown(result.corpus.name)}"
    yield from map(tables.markdown_paragraph, (result.recommendation, result.verdict))
    yield from map(tables.markdown_paragraph, result.corpus.caveats())
    yield describe_setup(result)
    for table in (places_table(result), costs_table(result), *mix_tables(result)):
        yield from tables.markdown_section(table, "##")
    for excluded in result.excluded:
        yield tables.escape_markdown(f"Excluded: {excluded.tokenizer}. {excluded.reason}")
    for ranked in result.results:
        if ranked.note:
            yield tables.escape_markdown(f"{ranked.tokenizer}: {ranked.note}")


REPORT = Report("rank/report.html", RankResult.records, _markdown_blocks)
