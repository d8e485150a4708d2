"""This module shows a comparison: in the terminal, and as an HTML, Markdown or CSV report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from markupsafe import Markup

from pipelines.compare.parity import even_first
from pipelines.compare.result import ComparedDomain, CompareResult, Measurement
from pipelines.compare.tables import (
    describe_loss,
    domain_tables,
    heat_maps,
    label_of,
    leaders_of,
    overlap_table,
    parity_table,
    worst_splits_table,
)
from pipelines.compare.tables import summary_table as summary_table
from pipelines.reporting import tables
from pipelines.reporting.charts import new_axes, series_style, to_svg
from pipelines.reporting.mix import WEIGHTED
from pipelines.reporting.report import Figure, Report
from pipelines.reporting.tables import markdown_section
from pipelines.reporting.terminal import print_cells, print_heading, print_line, print_table
from pipelines.reporting.text import format_number, format_percent, split_label
from tokenizer_training.formatting import abbreviate, format_bytes, join_names, pluralize

MAX_OPEN_DOMAINS = 3
"""With more domains, a report folds each one's section away."""
_MAX_PARITY_COLUMNS = 3
# The bytes per token of a tokenizer that loses more would dwarf the honest values in a chart.
_MAX_DRAWN_LOSS = 0.2


def print_comparison(result: CompareResult) -> None:
    """Print the main metrics and the verdict of each domain, or else the parity table."""
    if result.parity_verdict:
        _print_parity(result, result.parity_verdict)
        return
    for domain in result.domains:
        _print_domain(domain, result.rows_of(domain))
    print_line("Exact: the share of texts that are unchanged after encoding and decoding.", "dim")
    if any(row.lossy for row in result.results):
        print_line("Lost: the share of the characters that decoding drops or replaces.", "dim")
    print_line("Bigram: the bits per byte of a bigram model of the tokens. Lower is better.", "dim")
    if any(map(leaders_of, result.domains)):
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
        "Tokenizer": [label_of(row) for row in rows],
        "Vocab": [format_number(row.vocab_size) for row in rows],
        "Bytes/token": [format_number(row.bytes_per_token, 3) for row in rows],
        "Exact": [format_percent(row.round_trip_rate) for row in rows],
        "Bigram": [format_number(row.bigram_bits_per_byte, 3) for row in rows],
    }
    if any(row.lossy for row in rows):
        columns["Lost"] = [format_percent(row.lost_rate) for row in rows]
    if leaders_of(domain):
        columns["Behind"] = [tables.format_gap(row) for row in rows]
        columns["Place"] = [str(row.place or "") for row in rows]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
    print_line(domain.verdict)


def _print_parity(result: CompareResult, verdict: str) -> None:
    reference = result.domains[0]
    text = f"the same lines of {split_label(reference.split)}"
    print_heading(f"Tokens as a multiple of those for {reference.name}", text)
    print_cells(parity_table(result), _MAX_PARITY_COLUMNS)
    print_line(f"\n{verdict}")
    _warn_if_lossy(result)
    print_line("--json and --report have every metric for each language.", "dim")


def _warn_if_lossy(result: CompareResult) -> None:
    if warning := describe_lossy(result):
        print_line(warning, "yellow")


def describe_lossy(result: CompareResult) -> str:
    """Say which tokenizers are lossy, and why they cannot win. It is empty if there are none."""
    if not (lossy := [row for row in result.results if row.lossy and row.vocab_size]):
        return ""
    worst = max(lossy, key=lambda row: (row.lost_rate or 0, -row.round_trip_rate))
    warning = (
        "A lossy tokenizer can look cheap, since the text that it loses takes few tokens. It "
        f"never counts as the best. On {worst.domain}, {worst.tokenizer} {describe_loss(worst)}"
    )
    if worst.unknown_rate:
        warning += f", and {format_percent(worst.unknown_rate)} of its tokens are unknown"
    return f"{warning}."


def size_figure(result: CompareResult, domain: ComparedDomain) -> Figure | None:
    """Return the chart of compression against vocabulary size, if it has anything to compare."""
    measured = [row for row in result.rows_of(domain) if row.vocab_size and row.tokens]
    left_out = [row for row in measured if (row.lost_rate or 0) > _MAX_DRAWN_LOSS]
    rows = [row for row in measured if row not in left_out]
    if not (rows and measured[1:]):
        return None
    caption = "Compression and embedding cost against vocabulary size. The upper left is better."
    if any(row.lossy for row in rows):
        caption += " A hollow mark is a lossy tokenizer."
    for row in left_out:
        caption += f" {row.tokenizer} is not drawn, because it {describe_loss(row)}."
    return Figure(_size_plot(rows, result.options.width), caption, [*map(label_of, rows)])


def _size_plot(rows: Sequence[Measurement], width: int) -> Markup:
    axes = new_axes("Vocabulary size", "Bytes per token")
    for index, row in enumerate(rows):
        style = series_style(index) | {"fillstyle": "none" if row.lossy else "full"}
        point = [row.vocab_size or 0], [row.bytes_per_token or 0]
        axes.semilogx(*point, markersize=7, linestyle="", **style)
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


def describe_answer(result: CompareResult) -> list[str]:
    """Say which tokenizer to use, and then why."""
    if result.parity_verdict:
        most_even = even_first(result.tokenizers, result.results)
        languages = f"these {len(result.domains)} languages"
        first = f"{most_even[0].tokenizer} treats {languages} most evenly." if most_even[1:] else ""
        return [*filter(None, [first, result.parity_verdict])]
    if len(result.domains) == 1:
        (domain,) = result.domains
        return [*filter(None, [_advice(result), domain.verdict, _reasons(domain)])]
    verdicts = [f"{domain.name}: {domain.verdict}" for domain in result.domains]
    verdicts = verdicts if len(verdicts) <= MAX_OPEN_DOMAINS else []
    return [_advice(result) or "No tokenizer is recommended.", *verdicts]


def _advice(result: CompareResult) -> str:
    domains_by_name: dict[str, list[str]] = {}
    for domain in result.domains:
        if domain.recommended:
            domains_by_name.setdefault(domain.recommended, []).append(domain.name)
    uses = [f"{name} for {join_names(domains, 6)}" for name, domains in domains_by_name.items()]
    return f"Use {'; '.join(uses)}." if uses else ""


def _reasons(domain: ComparedDomain) -> str:
    return domain.recommendation.removeprefix(f"Use {domain.recommended}.").strip()


def _markdown_blocks(result: CompareResult) -> Iterator[str]:
    yield "# Tokenizers compared"
    if result.parity_verdict:
        yield tables.markdown_paragraph(result.parity_verdict)
    if warning := describe_lossy(result):
        yield tables.markdown_paragraph(warning)
    for table in heat_maps(result):
        yield from markdown_section(table, "##")
    for domain in result.domains:
        yield f"## {tables.escape_markdown(domain.name)}"
        yield tables.markdown_paragraph(f"{domain.verdict} {domain.recommendation}".strip())
        yield tables.escape_markdown(describe_eval_text(result, domain))
        for table in domain_tables(result, domain):
            yield from markdown_section(table, "###")
        for row in result.rows_of(domain):
            if row.worst_splits:
                title = f"Worst splits of {row.tokenizer}"
                yield from markdown_section(replace(worst_splits_table(row), title=title), "###")
    if result.overlaps:
        yield from markdown_section(overlap_table(result), "##")


REPORT = Report(
    "compare/report.html",
    [
        describe_answer,
        describe_eval_text,
        describe_lossy,
        domain_tables,
        heat_maps,
        overlap_table,
        size_figure,
        summary_table,
        worst_splits_table,
    ],
    {"max_open_domains": MAX_OPEN_DOMAINS},
    csv_rows=CompareResult.records,
    markdown_blocks=_markdown_blocks,
)
