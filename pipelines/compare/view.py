"""Comparisons and rankings in the terminal: a few columns, and the verdict."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from markupsafe import Markup

from pipelines.compare.metrics import METRIC_GROUPS, METRICS, Metric
from pipelines.compare.result import ComparedDomain, CompareResult, Measurement
from pipelines.reporting.charts import legend, new_axes, series_style, to_svg
from pipelines.reporting.report import Report
from pipelines.reporting.tables import (
    Cell,
    Table,
    escape_markdown,
    format_gap,
    interval_columns,
    markdown_paragraph,
    markdown_section,
    number_cell,
    standing_cells,
)
from pipelines.reporting.terminal import print_heading, print_line, print_table
from pipelines.reporting.text import format_number, percent, show_whitespace, split_label
from tokenizer_training.formatting import abbreviate, format_bytes, pluralize

_PARITY_COLUMNS = 3


def print_comparison(result: CompareResult) -> None:
    if result.parity_verdict:
        _print_parity(result, result.parity_verdict)
        return
    for domain in result.domains:
        _print_domain(domain, rows_of(result, domain))
    print_line(
        "Exact is the texts that decode back. Bigram is bits per byte: lower is better.", "dim"
    )
    if any(map(leaders_of, result.domains)):
        print_line("± is a 95% interval. Places allow for several tests.", "dim")
    _warn_of_lossy(result)


def _print_domain(domain: ComparedDomain, rows: list[Measurement]) -> None:
    print_heading(
        f"Tokenizers on {domain.name}",
        f"{format_bytes(rows[0].bytes)} of {split_label(domain.split)}",
    )
    columns = {
        "Tokenizer": [name_of(one) for one in rows],
        "Vocab": [format_number(one.vocab_size) for one in rows],
        "Bytes/token": [format_number(one.bytes_per_token, 3) for one in rows],
        "Exact": [percent(one.round_trip_rate) for one in rows],
        "Bigram": [format_number(one.bigram_bits_per_byte, 3) for one in rows],
    }
    if leaders_of(domain):
        columns["Behind"] = [format_gap(one) for one in rows]
        columns["Place"] = [str(one.place or "") for one in rows]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
    print_line(domain.verdict)


def _print_parity(result: CompareResult, verdict: str) -> None:
    first, whole = result.domains[0], parity_table(result)
    print_heading(
        f"Tokens as a multiple of those for {first.name}",
        f"the same lines of {split_label(first.split)}",
    )
    for start in range(1, len(whole.headers), _PARITY_COLUMNS):
        columns = [0, *range(len(whole.headers))[start : start + _PARITY_COLUMNS]]
        print_table(
            [whole.headers[column] for column in columns],
            [[row[column].text for column in columns] for row in whole.rows],
        )
        print_line("")
    print_line(verdict)
    _warn_of_lossy(result)
    print_line("--json and --report have every metric for each language.", "dim")


def _warn_of_lossy(result: CompareResult) -> None:
    if not (lossy := [one for one in result.results if one.lossy and one.vocab_size]):
        return
    warning = "A lossy tokenizer can look cheap, since text that it loses costs it few tokens."
    worst = max(lossy, key=lambda one: one.unknown_rate or 0)
    if worst.unknown_rate:
        warning += (
            f" On {worst.domain}, {percent(worst.unknown_rate)} of the tokens of {worst.tokenizer} "
            "are its unknown token."
        )
    print_line(warning, "yellow")


def size_plot(rows: Sequence[Measurement], width: int) -> Markup:
    """The embedding table grows with the vocabulary, so one axis serves both."""
    axes = new_axes("Vocabulary", "Bytes a token")
    shown = [(n, one.vocab_size, one.bytes_per_token) for n, one in enumerate(rows)]
    for number, size, value in shown:
        if size and value:
            axes.semilogx([size], [value], markersize=7, linestyle="", **series_style(number))
    sizes = [size for _, size, _ in shown if size]
    powers = range(min(sizes).bit_length() - 2, max(sizes).bit_length() + 1)
    ticks = [2**power for power in powers[:: 1 + len(powers) // 7]]
    costs = axes.secondary_xaxis("top")
    costs.set_xlabel(f"Embedding parameters at width {width:,}")
    for side, labels in (
        (axes, map(format_number, ticks)),
        (costs, (abbreviate(t * width) for t in ticks)),
    ):
        side.set_xticks(ticks, list(labels))
        side.set_xticks([], minor=True)
    axes.set_xlim(min(sizes) / 2.2, max(sizes) * 2.2)
    axes.margins(y=0.12)
    return to_svg(axes)


def size_plot_legend(rows: Sequence[Measurement]) -> Markup:
    return legend([name_of(row) for row in rows])


def describe_eval_text(domain: ComparedDomain, size: int) -> str:
    said = (
        f"Counted on {format_bytes(size)} of {split_label(domain.split)} (profile {domain.profile})"
    )
    if domain.sample_bytes < size:
        said += f", and the costlier metrics on a sample of {format_bytes(domain.sample_bytes)}"
    if domain.bigram_fitted_bytes and domain.bigram_scored_bytes:
        said += (
            f". The bigram was fitted on {format_bytes(domain.bigram_fitted_bytes)} and scored on "
            f"{format_bytes(domain.bigram_scored_bytes)}"
        )
    if domain.left_out_passages:
        said += f". Left out, as training text: {pluralize(domain.left_out_passages, 'passage')}"
    return f"{said}."


def rows_of(result: CompareResult, domain: ComparedDomain) -> list[Measurement]:
    return [one for one in result.results if one.domain == domain.name]


def name_of(one: Measurement) -> str:
    return one.tokenizer + " (lossy)" * one.lossy


def leaders_of(domain: ComparedDomain) -> list[str]:
    """Only where there was a contest."""
    return [name for group in domain.sizes if len(group.tokenizers) > 1 for name in group.leaders]


def domain_tables(result: CompareResult, domain: ComparedDomain) -> list[Table]:
    """One for each group of metrics, without the columns that apply to no tokenizer."""
    rows, tables = rows_of(result, domain), []
    for title, metrics in METRIC_GROUPS.items():
        shown = [m for m in metrics if any(getattr(one, m.key) is not None for one in rows)]
        leaders = leaders_of(domain) if title == "Learnability" else []
        if shown:
            tables.append(_metric_table(title, rows, shown, leaders))
    return tables


def summary_table(result: CompareResult, domain: ComparedDomain) -> Table:
    """The few figures that decide."""
    keys = "vocab_size", "bytes_per_token", "round_trip_rate", "bigram_bits_per_byte"
    metrics = [METRICS[key] for key in keys]
    return _metric_table(domain.name, rows_of(result, domain), metrics, leaders_of(domain))


def _metric_table(
    title: str, rows: Sequence[Measurement], metrics: Sequence[Metric], leaders: Sequence[str]
) -> Table:
    """With `leaders`, there was a contest, and each row has its standing in it."""
    headers = ["Tokenizer", *(metric.title for metric in metrics)]
    cells = [[Cell(name_of(one)), *(_metric_cell(one, m) for m in metrics)] for one in rows]
    if leaders:
        headers += ["Place in its size", "Behind the leader", "p"]
        cells = [[*own, *standing_cells(one)] for own, one in zip(cells, rows, strict=True)]
    return Table(title, headers, cells, strong=leaders)


def heat_maps(result: CompareResult) -> list[Table]:
    """Tokenizer by domain."""
    if len(result.domains) < 2:
        return []
    best = "Darker is nearer the best of its row. A lossy tokenizer is not shaded."
    maps = [
        _heat_map(result, "bytes_per_token", best, lambda value, row: (value / max(row)) ** 2),
        _heat_map(result, "bigram_bits_per_byte", best, lambda value, row: (min(row) / value) ** 6),
    ]
    return [parity_table(result), *maps] if result.parity_verdict else maps


def parity_table(result: CompareResult) -> Table:
    note = f"Tokens, as a multiple of those for {result.domains[0].name}. Darker costs more."
    table = _heat_map(result, "parity", note, lambda value, _: 1 - min(1, value**-0.7))
    lossy = {one.tokenizer for one in result.results if one.lossy}
    ginis = [Cell("Gini")]
    ginis += [
        Cell(format_number(t.gini, 3) + " (lossy)" * (t.tokenizer in lossy))
        for t in result.tokenizers
    ]
    return Table(table.title, table.headers, [*table.rows, ginis], note, strong=["Gini"])


def overlap_table(result: CompareResult) -> Table:
    rows = [
        [
            Cell(" and ".join(one.tokenizers)),
            number_cell(one.shared),
            number_cell(one.jaccard, percent),
        ]
        for one in result.overlaps
    ]
    note = "Tokens are taken as strings, whether they start a word or continue one."
    return Table("Overlap of vocabularies", ["Pair", "Shared", "Of those in either"], rows, note)


def _metric_cell(one: Measurement, metric: Metric) -> Cell:
    return number_cell(getattr(one, metric.key), metric.written, one.intervals.get(metric.key))


def _heat_map(
    result: CompareResult, key: str, note: str, shade: Callable[[float, list[float]], float]
) -> Table:
    metric, rows = METRICS[key], []
    for domain in result.domains:
        own = [(getattr(one, key), one.lossy) for one in rows_of(result, domain)]
        exact = [value for value, is_lossy in own if value and not is_lossy]
        cells = [Cell(domain.name)]
        for value, is_lossy in own:
            if is_lossy:
                cells.append(number_cell(value, lambda value: f"{metric.written(value)} (lossy)"))
            elif value:
                cells.append(Cell(metric.written(value), value, shade=shade(value, exact)))
            else:
                cells.append(number_cell(value))
        rows.append(cells)
    return Table(metric.title, ["Domain", *(t.tokenizer for t in result.tokenizers)], rows, note)


def _markdown(result: CompareResult) -> Iterator[str]:
    yield "# Tokenizers compared"
    if result.parity_verdict:
        yield markdown_paragraph(result.parity_verdict)
    for table in heat_maps(result):
        yield from markdown_section(table, "##")
    for domain in result.domains:
        rows = rows_of(result, domain)
        yield f"## {escape_markdown(domain.name)}"
        yield markdown_paragraph(domain.verdict)
        yield escape_markdown(describe_eval_text(domain, rows[0].bytes))
        for table in domain_tables(result, domain):
            yield from markdown_section(table, "###")
        worst = [
            [Cell(one.tokenizer), Cell(", ".join(splits))]
            for one in rows
            if (
                splits := [
                    "|".join(map(show_whitespace, split.tokens)) for split in one.worst_splits
                ]
            )
        ]
        if worst:
            yield from markdown_section(Table("Split worst", ["Tokenizer", "Tokens"], worst), "###")
    if result.overlaps:
        yield from markdown_section(overlap_table(result), "##")


def _csv_rows(result: CompareResult) -> Iterator[dict[str, Any]]:
    ginis = {compared.tokenizer: compared.gini for compared in result.tokenizers}
    for measurement in result.results:
        row: dict[str, Any] = {}
        for name, value in vars(measurement).items():
            if name == "gap_interval":
                row |= interval_columns("gap", value)
            elif name == "intervals":
                for metric, interval in value.items():
                    row |= interval_columns(metric, interval)
            elif name == "worst_splits":
                row[name] = " ".join(split.text for split in value)
            else:
                row[name] = value
        yield row | {"gini": ginis[measurement.tokenizer]}


REPORT = Report(
    "compare/report.html",
    [
        describe_eval_text,
        domain_tables,
        heat_maps,
        overlap_table,
        rows_of,
        size_plot,
        size_plot_legend,
    ],
    {"metrics": METRICS},
    csv_rows=_csv_rows,
    markdown_blocks=_markdown,
)
