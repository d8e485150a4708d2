"""This module shows a comparison: in the terminal, and as an HTML, Markdown or CSV report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from pipelines.compare.metrics import METRICS, Metric
from pipelines.compare.result import ComparedDomain, CompareResult, Measurement
from pipelines.reporting import tables
from pipelines.reporting.charts import new_axes, series_style, to_svg
from pipelines.reporting.mix import WEIGHTED
from pipelines.reporting.report import Report
from pipelines.reporting.tables import Cell, Table, markdown_section, number_cell
from pipelines.reporting.terminal import print_heading, print_line, print_table
from pipelines.reporting.text import format_number, format_percent, show_whitespace, split_label
from tokenizer_training.formatting import abbreviate, format_bytes, pluralize

_MAX_PARITY_COLUMNS = 3


def print_comparison(result: CompareResult) -> None:
    """Print the main metrics and the verdict of each domain, or else the parity table."""
    if result.parity_verdict:
        _print_parity(result, result.parity_verdict)
        return
    for domain in result.domains:
        _print_domain(domain, result.rows_of(domain))
    print_line("Exact: the share of texts that are unchanged after encoding and decoding.", "dim")
    print_line("Bigram: the bits per byte of a bigram model of the tokens. Lower is better.", "dim")
    if any(map(_leaders, result.domains)):
        print_line("Behind: the gap to the leader, with its 95% confidence interval.", "dim")
        print_line("Place: shared if the gap is not significant after Holm's correction.", "dim")
    _warn_if_lossy(result)
    for domain in result.domains:
        if domain.recommendation:
            print_heading(f"Recommended for {domain.name}")
            print_line(domain.recommendation)


def _print_domain(domain: ComparedDomain, rows: list[Measurement]) -> None:
    text = f"{format_bytes(rows[0].bytes)} of {split_label(domain.split)}"
    print_heading(f"Tokenizers on {domain.name}", text + (WEIGHTED if domain.is_weighted else ""))
    columns = {
        "Tokenizer": labels_of(rows),
        "Vocab": [format_number(row.vocab_size) for row in rows],
        "Bytes/token": [format_number(row.bytes_per_token, 3) for row in rows],
        "Exact": [format_percent(row.round_trip_rate) for row in rows],
        "Bigram": [format_number(row.bigram_bits_per_byte, 3) for row in rows],
    }
    if _leaders(domain):
        columns["Behind"] = [tables.format_gap(row) for row in rows]
        columns["Place"] = [str(row.place or "") for row in rows]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
    print_line(domain.verdict)


def _print_parity(result: CompareResult, verdict: str) -> None:
    reference, table = result.domains[0], _parity_table(result)
    text = f"the same lines of {split_label(reference.split)}"
    print_heading(f"Tokens as a multiple of those for {reference.name}", text)
    lines = [table.headers, *([cell.text for cell in row] for row in table.rows)]
    for start in range(1, len(table.headers), _MAX_PARITY_COLUMNS):
        headers, *rows = ([line[0], *line[start : start + _MAX_PARITY_COLUMNS]] for line in lines)
        print_table(headers, rows)
        print_line("")
    print_line(verdict)
    _warn_if_lossy(result)
    print_line("--json and --report have every metric for each language.", "dim")


def _warn_if_lossy(result: CompareResult) -> None:
    if not (lossy := [row for row in result.results if row.lossy and row.vocab_size]):
        return
    warning = "A lossy tokenizer can look cheap, since the text that it loses takes few tokens."
    worst = max(lossy, key=lambda row: row.unknown_rate or 0)
    if worst.unknown_rate:
        share = format_percent(worst.unknown_rate)
        warning += f" On {worst.domain}, {share} of the tokens of {worst.tokenizer} are unknown."
    print_line(warning, "yellow")


def size_plot(rows: Sequence[Measurement], width: int) -> Markup:
    """Plot bytes per token against vocabulary size, with embedding parameters on the top axis."""
    axes = new_axes("Vocabulary size", "Bytes per token")
    for index, row in enumerate(rows):
        if (size := row.vocab_size) and (value := row.bytes_per_token):
            axes.semilogx([size], [value], markersize=7, linestyle="", **series_style(index))
    sizes = [row.vocab_size for row in rows if row.vocab_size]
    powers = range(min(sizes).bit_length() - 2, max(sizes).bit_length() + 1)
    ticks = [2**power for power in powers[:: 1 + len(powers) // 7]]
    top_axis = axes.secondary_xaxis("top")
    top_axis.set_xlabel(f"Embedding parameters at width {width:,}")
    axes.set_xticks(ticks, [format_number(tick) for tick in ticks])
    top_axis.set_xticks(ticks, [abbreviate(tick * width) for tick in ticks])
    for axis in (axes, top_axis):
        axis.set_xticks([], minor=True)
    axes.set_xlim(min(sizes) / 2.2, max(sizes) * 2.2)
    axes.margins(y=0.12)
    return to_svg(axes)


def describe_eval_text(result: CompareResult, domain: ComparedDomain) -> str:
    """Say how much of a domain's text each of its metrics was measured on."""
    size, split = result.rows_of(domain)[0].bytes, split_label(domain.split)
    text = f"Tokens were counted on {format_bytes(size)} of {split} (profile: {domain.profile})."
    if domain.is_weighted:
        text += " Bytes per token and the bigram score weight each corpus by its share of the mix."
    if domain.sample_bytes < size:
        text += f" The slower metrics use a sample of {format_bytes(domain.sample_bytes)}."
    if domain.bigram_fitted_bytes and domain.bigram_scored_bytes:
        fitted, scored = map(format_bytes, (domain.bigram_fitted_bytes, domain.bigram_scored_bytes))
        text += f" The bigram model was fitted on {fitted} and scored on {scored}."
    if left_out := domain.left_out_passages:
        text += f" This leaves out {pluralize(left_out, 'passage')} of training text, or nearly."
    return " ".join([text, *map(str, domain.cuts)])


def domain_tables(result: CompareResult, domain: ComparedDomain) -> Iterator[Table]:
    """Yield a table for each group of metrics, without the columns that apply to no tokenizer."""
    rows, groups = result.rows_of(domain), dict[str, list[Metric]]()
    for metric in METRICS.values():
        if any(getattr(row, metric.key) is not None for row in rows):
            groups.setdefault(metric.group, []).append(metric)
    for group, metrics in groups.items():
        yield _metric_table(
            group, rows, metrics, _leaders(domain) if group == "Learnability" else []
        )


def summary_table(result: CompareResult, domain: ComparedDomain) -> Table:
    """Return a table of the few metrics that decide the verdict."""
    keys = "vocab_size", "bytes_per_token", "round_trip_rate", "bigram_bits_per_byte"
    metrics = [METRICS[key] for key in keys]
    return _metric_table(domain.name, result.rows_of(domain), metrics, _leaders(domain))


def heat_maps(result: CompareResult) -> list[Table]:
    """Return shaded tables of domain by tokenizer, if there are several domains."""
    if len(result.domains) < 2:
        return []
    note = "A darker cell is closer to the best of its row. A lossy tokenizer is not shaded."
    maps = [
        _heat_map(result, "bytes_per_token", note, lambda value, row: (value / max(row)) ** 2),
        _heat_map(result, "bigram_bits_per_byte", note, lambda value, row: (min(row) / value) ** 6),
    ]
    return [_parity_table(result), *maps] if result.parity_verdict else maps


def overlap_table(result: CompareResult) -> Table:
    """Return a table of the tokens that each pair of vocabularies shares."""
    rows = [
        [
            Cell(" and ".join(o.tokenizers)),
            number_cell(o.shared),
            number_cell(o.jaccard, format_percent),
        ]
        for o in result.overlaps
    ]
    note = "Tokens are compared as strings, whether they start a word or continue one."
    return Table("Overlap of vocabularies", ["Pair", "Shared tokens", "Jaccard index"], rows, note)


def labels_of(rows: Sequence[Measurement]) -> list[str]:
    """Return the name of each row's tokenizer, flagged if it is lossy."""
    return [_flag_lossy(row.tokenizer, row.lossy) for row in rows]


def _flag_lossy(text: str, is_lossy: bool) -> str:
    return f"{text} (lossy)" if is_lossy else text


def _leaders(domain: ComparedDomain) -> list[str]:
    """Return the leaders of each vocabulary size that has more than one tokenizer."""
    return [name for group in domain.sizes if len(group.tokenizers) > 1 for name in group.leaders]


def _metric_table(
    title: str, rows: Sequence[Measurement], metrics: Sequence[Metric], leaders: Sequence[str]
) -> Table:
    """If there are `leaders`, the table also has each row's place, gap and p-value."""
    headers, lines = ["Tokenizer", *(metric.title for metric in metrics)], []
    headers += ["Place in size group", "Behind the leader", "p"] if leaders else []
    for row in rows:
        cells = [Cell(_flag_lossy(row.tokenizer, row.lossy))]
        for metric in metrics:
            value, interval = getattr(row, metric.key), row.intervals.get(metric.key)
            cells.append(number_cell(value, metric.format, interval))
        lines.append(cells + tables.standing_cells(row) if leaders else cells)
    return Table(title, headers, lines, bold_rows=leaders)


def _parity_table(result: CompareResult) -> Table:
    note = f"Tokens as a multiple of those for {result.domains[0].name}. Darker means more tokens."
    table = _heat_map(result, "parity", note, lambda value, _: 1 - min(1, value**-0.7))
    lossy = {row.tokenizer for row in result.results if row.lossy}
    ginis = [_flag_lossy(format_number(t.gini, 3), t.tokenizer in lossy) for t in result.tokenizers]
    return replace(table, rows=[*table.rows, [*map(Cell, ["Gini", *ginis])]], bold_rows=["Gini"])


def _heat_map(
    result: CompareResult, key: str, note: str, shade: Callable[[float, list[float]], float]
) -> Table:
    metric, lines = METRICS[key], []
    for domain in result.domains:
        values = [(getattr(row, key), row.lossy) for row in result.rows_of(domain)]
        lossless = [value for value, is_lossy in values if value and not is_lossy]
        cells = [Cell(domain.name)]
        for value, is_lossy in values:
            if is_lossy:
                cells.append(number_cell(value, lambda value: f"{metric.format(value)} (lossy)"))
            elif value:
                cells.append(Cell(metric.format(value), value, shade=shade(value, lossless)))
            else:
                cells.append(number_cell(value))
        lines.append(cells)
    return Table(metric.title, ["Domain", *(t.tokenizer for t in result.tokenizers)], lines, note)


def _markdown_blocks(result: CompareResult) -> Iterator[str]:
    yield "# Tokenizers compared"
    if result.parity_verdict:
        yield tables.markdown_paragraph(result.parity_verdict)
    for table in heat_maps(result):
        yield from markdown_section(table, "##")
    for domain in result.domains:
        yield f"## {tables.escape_markdown(domain.name)}"
        yield tables.markdown_paragraph(f"{domain.verdict} {domain.recommendation}".strip())
        yield tables.escape_markdown(describe_eval_text(result, domain))
        for table in domain_tables(result, domain):
            yield from markdown_section(table, "###")
        worst = []
        for row in result.rows_of(domain):
            if splits := ["|".join(map(show_whitespace, s.tokens)) for s in row.worst_splits]:
                worst.append([Cell(row.tokenizer), Cell(", ".join(splits))])
        if worst:
            yield from markdown_section(
                Table("Worst splits", ["Tokenizer", "Tokens"], worst), "###"
            )
    if result.overlaps:
        yield from markdown_section(overlap_table(result), "##")


def _csv_rows(result: CompareResult) -> Iterator[dict[str, Any]]:
    ginis = {compared.tokenizer: compared.gini for compared in result.tokenizers}
    cuts = {domain.name: " ".join(map(str, domain.cuts)) for domain in result.domains}
    for measurement in result.results:
        row: dict[str, Any] = {}
        for name, value in vars(measurement).items():
            if name == "gap_interval":
                row |= tables.interval_columns("gap", value)
            elif name == "intervals":
                for metric, interval in value.items():
                    row |= tables.interval_columns(metric, interval)
            elif name == "worst_splits":
                row[name] = " ".join(split.text for split in value)
            else:
                row[name] = value
        yield row | {"gini": ginis[measurement.tokenizer], "cuts": cuts[measurement.domain]}


REPORT = Report(
    "compare/report.html",
    [describe_eval_text, domain_tables, heat_maps, labels_of, overlap_table, size_plot],
    {"metrics": METRICS},
    csv_rows=_csv_rows,
    markdown_blocks=_markdown_blocks,
)
