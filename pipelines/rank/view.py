"""Comparisons and rankings in the terminal: a few columns, and the verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from pipelines.rank.result import Ranked, RankResult
from pipelines.reporting.charts import new_axes, series_style, to_svg
from pipelines.reporting.report import Report
from pipelines.reporting.tables import (
    Cell,
    Table,
    escape_markdown,
    format_gap,
    format_margin,
    interval_columns,
    markdown_paragraph,
    markdown_section,
    number_cell,
    standing_cells,
)
from pipelines.reporting.terminal import print_heading, print_line, print_table
from pipelines.reporting.text import format_number, split_label, three_decimals
from tokenizer_training.formatting import abbreviate, format_bytes, pluralize


def print_ranking(result: RankResult) -> None:
    text = f"{format_bytes(result.scored_bytes)} of {split_label(result.split)}"
    print_heading(f"Ranking on {result.corpus.name}", text)
    print_line(describe_setup(result), "dim")
    print_table(
        ["Tokenizer", "Place", "Bits/byte", "Behind", "Bigram", "Bytes/token"],
        [
            [
                one.tokenizer,
                str(one.place),
                f"{one.bits_per_byte:.3f}{format_margin(one.interval)}",
                format_gap(one),
                format_number(one.bigram_bits_per_byte, 3),
                format_number(one.bytes_per_token, 3),
            ]
            for one in result.results
        ],
    )
    print_line("")
    print_table(
        ["Each model", "Steps", "Text", "Tokens", "Epochs", "FLOPs", "Params", "Context"],
        [[*(c.text for c in row[:-1]), f"{row[-1].text} B"] for row in costs_table(result).rows],
    )
    for one in result.excluded:
        print_line(f"Excluded: {one.tokenizer}. {one.reason}", "yellow")
    print_line("")
    print_line(result.verdict)


def ranking_curves(results: Sequence[Ranked]) -> Markup:
    """Each tokenizer's mean over its seeds."""
    axes = new_axes("Share of the budget", "Bits per byte")
    for number, one in enumerate(results):
        shares = [point.step / one.steps for point in one.runs[0].curve]
        values = [[point.validation_bits_per_byte or 0 for point in s.curve] for s in one.runs]
        axes.plot(
            shares, np.mean(values, axis=0), linewidth=1, markersize=4, **series_style(number)
        )
    axes.xaxis.set_major_formatter("{x:.0%}")
    return to_svg(axes)


def seeds_plot(results: Sequence[Ranked]) -> Markup:
    axes = new_axes("Bits per byte of each model", "")
    for number, one in enumerate(results):
        values = [seed.bits_per_byte for seed in one.runs]
        axes.plot(values, [-number] * len(values), linestyle="", alpha=0.8, **series_style(number))
    axes.set(yticks=[], ylim=(0.4 - len(results), 0.6))
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    return to_svg(axes)


def describe_setup(result: RankResult) -> str:
    plan, seeds = result.plan, pluralize(len(result.results[0].runs), "seed")
    shape = f"{pluralize(plan.layers, 'layer')}, width {plan.width}, context {plan.context}"
    equal = "FLOPs" if result.equal == "flops" else "text"
    return f"GPT-2 of size {plan.size} ({shape}), equal {equal}, {seeds}."


def ranking_tables(result: RankResult) -> list[Table]:
    return [places_table(result), costs_table(result)]


def places_table(result: RankResult) -> Table:
    places = [
        [
            Cell(one.tokenizer),
            number_cell(one.bits_per_byte, three_decimals, one.interval),
            *standing_cells(one),
            number_cell(one.bigram_bits_per_byte, three_decimals),
            number_cell(one.bytes_per_token, three_decimals),
        ]
        for one in result.results
    ]
    figures = ["Bits per byte", "Place", "Behind the leader", "p", "Bigram", "Bytes a token"]
    leaders = [one.tokenizer for one in result.results if one.place == 1]
    return Table("Places", ["Tokenizer", *figures], places, strong=leaders)


def costs_table(result: RankResult) -> Table:
    costs = [
        [
            Cell(one.tokenizer),
            number_cell(one.steps),
            number_cell(one.trained_bytes, format_bytes),
            number_cell(one.trained_tokens, abbreviate),
            number_cell(one.epochs, lambda epochs: f"{epochs:.2f}"),
            number_cell(one.flops, abbreviate),
            number_cell(one.parameters, abbreviate),
            number_cell(one.context_bytes),
        ]
        for one in result.results
    ]
    spent = ["Steps", "Text", "Tokens", "Epochs", "FLOPs", "Parameters", "Context, bytes"]
    return Table("What each model was given", ["Tokenizer", *spent], costs)


def _markdown(result: RankResult) -> Iterator[str]:
    yield f"# Tokenizers ranked on {escape_markdown(result.corpus.name)}"
    yield markdown_paragraph(result.verdict)
    yield describe_setup(result)
    for table in ranking_tables(result):
        yield from markdown_section(table, "##")
    for one in result.excluded:
        yield escape_markdown(f"Excluded: {one.tokenizer}. {one.reason}")


def _csv_rows(result: RankResult) -> Iterator[dict[str, Any]]:
    for ranked in result.results:
        row: dict[str, Any] = {}
        for name, value in vars(ranked).items():
            if name in ("interval", "gap_interval"):
                row |= interval_columns("gap" if name == "gap_interval" else "bits_per_byte", value)
            elif name == "runs":
                row["seeds"] = len(value)
            else:
                row[name] = value
        yield row


REPORT = Report(
    "rank/report.html",
    [describe_setup, ranking_curves, ranking_tables, seeds_plot],
    csv_rows=_csv_rows,
    markdown_blocks=_markdown,
)
