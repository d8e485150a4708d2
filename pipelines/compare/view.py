"""Show a comparison in the terminal, and as an HTML, Markdown or CSV report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import docstring_parser
from markupsafe import Markup

from pipelines.compare.options import MetricOptions
from pipelines.compare.result import ComparedDomain, CompareResult, Measurement
from pipelines.compare.token_counts import RARE_BELOW_COUNT
from pipelines.compare.verdict import describe_loss, domains_by_choice
from pipelines.reporting import tables, terminal, text
from pipelines.reporting.charts import new_axes, series_style, to_svg
from pipelines.reporting.glossary import Better, Term
from pipelines.reporting.mix import WEIGHTED
from pipelines.reporting.report import Figure, Report
from pipelines.reporting.tables import Cell, Table, markdown_section, number_cell
from pipelines.reporting.terminal import print_heading, print_line, print_table, print_tables
from pipelines.reporting.text import format_number, format_percent, show_whitespace, split_label
from tokenizer_training.formatting import abbreviate, format_bytes, join_names, pluralize

_GROUPS = "Learnability", "Size", "Vocabulary", "Fidelity", "Domain"
MAX_OPEN_DOMAINS = 3
"""With more domains, a report folds each one's section away."""
_MAX_PARITY_COLUMNS = 3
# The bytes per token of a tokenizer that loses more would dwarf the honest values in a chart.
_MAX_DRAWN_LOSS = 0.2
_GINI = Term(
    "Gini",
    "The Gini coefficient of the languages' token counts. It is 0 if every language takes the same "
    "number of tokens.",
    "lower",
)
_JACCARD = Term("Jaccard index", "The tokens in both vocabularies, divided by those in either.")
_SUMMARY_KEYS = "vocab_size", "bytes_per_token", "round_trip_rate", "bigram_bits_per_byte"
_SHADING = "A stronger blue is better. A lossy tokenizer is not shaded, since it is never the best."
_LEGEND = {
    "Exact": "the share of texts that are unchanged after encoding and decoding.",
    "Decoding": "the share of text that is lost, or only changed in spacing, punctuation or case.",
    "Bigram": "the bits per byte of a bigram model of the tokens. Lower is better.",
    "Behind": "the gap to the leader of its size, with its 95% confidence interval.",
    "Place": "shared if the gap is not significant after Holm's correction.",
}
_NEXT_STEPS = (
    "Training may reverse a lead of a few percent, which `rank` would show. For a model that you "
    "already have, ask `extend --dry-run` instead."
)


@dataclass(frozen=True)
class Metric:
    """How one field of `Measurement` is shown."""

    key: str
    group: str
    title: str
    format: Callable[[float], str]
    better: Better

    def term(self, options: MetricOptions) -> Term:
        """Return its entry in the glossary, whose text may name an option in braces."""
        definition = _definitions()[self.key].format(rare_below=RARE_BELOW_COUNT, **vars(options))
        return Term(self.title, definition, self.better)


@cache
def _definitions() -> dict[str, str]:
    documented = docstring_parser.parse_from_object(Measurement).params
    return {field.arg_name: " ".join((field.description or "").split()) for field in documented}


METRICS = {f.name: Metric(f.name, **f.metadata) for f in fields(Measurement) if f.metadata}


def print_comparison(result: CompareResult) -> None:
    """Print the answer, and then the main metrics of each domain or else the parity table."""
    terminal.print_verdict(describe_answer(result))
    if result.parity_verdict:
        reference = result.domains[0]
        lines = f"the same lines of {split_label(reference.split)}"
        print_heading(f"Tokens as a multiple of those for {reference.name}", lines)
        table = _parity_table(result)
        print_tables(replace(table, title="", note="", terminal_columns=_MAX_PARITY_COLUMNS))
        print_line("--json and --report have every metric for each language.", "dim")
    else:
        headers = {header for domain in result.domains for header in _print_domain(result, domain)}
        print_line("\n".join(f"{key}: {_LEGEND[key]}" for key in _LEGEND if key in headers), "dim")
    if warning := describe_lossy(result):
        print_line(warning, "yellow")


def _print_domain(result: CompareResult, domain: ComparedDomain) -> list[str]:
    """Print a domain's table, and return its headers."""
    rows = result.rows_of(domain)
    size = f"{format_bytes(rows[0].bytes)} of {split_label(domain.split)}"
    print_heading(f"Tokenizers on {domain.name}", size + (WEIGHTED if domain.is_weighted else ""))
    columns = {
        "Tokenizer": [_label_of(row) for row in rows],
        "Vocab": [format_number(row.vocab_size) for row in rows],
        "Bytes/token": [format_number(row.bytes_per_token, 3) for row in rows],
        "Exact": [format_percent(row.round_trip_rate) for row in rows],
        "Bigram": [format_number(row.bigram_bits_per_byte, 3) for row in rows],
    }
    if any(row.lossy for row in rows):
        del columns["Exact"]  # This says more, and 80 columns have no room for both.
        columns["Decoding"] = [_short_loss(row) or "exact" for row in rows]
    if any(row.place for row in rows):
        columns["Behind"] = [tables.format_gap(row) for row in rows]
        columns["Place"] = [str(row.place or "") for row in rows]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
    return list(columns)


def describe_lossy(result: CompareResult) -> str:
    """Say which tokenizers are lossy, and why they cannot win. It is empty if there are none."""
    if not (lossy := [row for row in result.results if row.lossy and row.vocab_size]):
        return ""
    worst = max(lossy, key=lambda row: (row.lost_rate or 0, row.changed_rate or 0))
    warning = (
        "A lossy tokenizer can look cheap, since what it drops or changes takes few tokens. It "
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
    return Figure(_size_plot(rows, result.options.width), caption, [*map(_label_of, rows)])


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
    choices = domains_by_choice(result) if result.tokenizers[1:] else {}
    if result.parity_verdict:
        advice = [f"For the most even cost across languages, use {name}." for name in choices]
        return [*advice, result.parity_verdict]
    uses = "; ".join(f"{name} for {join_names(domains, 6)}" for name, domains in choices.items())
    verdicts = [(d.name, f"{d.name}: {d.verdict}") for d in result.domains if d.verdict]
    reasons = text.fold_notes(verdicts) if result.domains[1:] else [result.domains[0].verdict]
    if uses and sum(bool(r.bigram_bits_per_byte) for r in result.results) > len(result.domains):
        reasons.append(_NEXT_STEPS)
    return [f"Use {uses}.", *reasons] if uses else reasons


def _label_of(row: Measurement, chosen: str | None = None) -> str:
    """Return the name of a row's tokenizer, flagged if it is chosen or lossy."""
    label = f"{row.tokenizer} (chosen)" if row.tokenizer == chosen else row.tokenizer
    return f"{label} (lossy)" if row.lossy else label


def summary_table(
    result: CompareResult, domain: ComparedDomain, chosen: str | None = None
) -> Table:
    """Return a table of the main metrics. With `chosen`, it marks that row and gives no places."""
    return _metric_table(result, domain, [METRICS[key] for key in _SUMMARY_KEYS], chosen)


def domain_tables(
    result: CompareResult, domain: ComparedDomain, chosen: str | None = None
) -> Iterator[Table]:
    """Yield a table for each group of metrics, without the columns that apply to no tokenizer."""
    rows = result.rows_of(domain)
    measured = [m for m in METRICS.values() if any(getattr(r, m.key) is not None for r in rows)]
    for group in _GROUPS:
        if not (metrics := [metric for metric in measured if metric.group == group]):
            continue
        table = replace(_metric_table(result, domain, metrics, chosen), title=group)
        if group == "Fidelity" and any((row.character_error_rate or 0) > 1 for row in rows):
            note = "Character errors pass 100% where the decoding is longer than the text."
            table = replace(table, note=note)
        yield table


def worst_splits_table(row: Measurement) -> Table:
    """Return a table of the frequent strings on which a tokenizer spends the most extra tokens."""
    rows = [
        [
            Cell(show_whitespace(split.text)),
            tables.tokens_cell(split.tokens),
            number_cell(split.count),
        ]
        for split in row.worst_splits
    ]
    return Table("", ["Text", "Its tokens", "Occurs"], rows, is_sortable=False)


def heat_maps(result: CompareResult) -> list[Table]:
    """Return shaded tables of domain by tokenizer, if there are several domains."""
    if len(result.domains) < 2:
        return []
    note = f"Each cell is compared with the best of its row. {_SHADING}"
    bias = "This score favours a large vocabulary, so it cannot compare sizes."
    maps = [
        _heat_map(result, "bytes_per_token", note, lambda value, row: (value / max(row)) ** 2),
        _heat_map(result, "bigram_bits_per_byte", bias, lambda value, row: (min(row) / value) ** 6),
    ]
    return [_parity_table(result), *maps] if result.parity_verdict else maps


def _parity_table(result: CompareResult) -> Table:
    """Return the heat map of each language's tokens as a multiple of the first language's."""
    note = f"Tokens as a multiple of those for {result.domains[0].name}. A stronger blue is better."
    table = _heat_map(result, "parity", note, lambda value, _: min(1, 1 / value))
    lossy = {row.tokenizer for row in result.results if row.lossy}
    ginis = [
        Cell(format_number(t.gini, 3), t.gini, loss="lossy" if t.tokenizer in lossy else "")
        for t in result.tokenizers
    ]
    return replace(table, footer=[Cell(_GINI.title, term=_GINI), *ginis])


def overlap_table(result: CompareResult) -> Table:
    """Return a table of the tokens that each pair of vocabularies shares."""
    rows = [
        [
            Cell(" and ".join(overlap.tokenizers)),
            number_cell(overlap.shared),
            number_cell(overlap.jaccard, format_percent),
        ]
        for overlap in result.overlaps
    ]
    note = "Tokens are compared as strings, whether they start a word or continue one."
    return Table("Overlap of vocabularies", ["Pair", "Shared tokens", _JACCARD], rows, note)


def _metric_table(
    result: CompareResult, domain: ComparedDomain, metrics: Sequence[Metric], chosen: str | None
) -> Table:
    """Tabulate the metrics, with the tokenizer to use in bold. Places follow the bigram score."""
    rows = sorted(result.rows_of(domain), key=lambda row: row.lossy)
    has_bigram = METRICS["bigram_bits_per_byte"] in metrics
    has_places = has_bigram and not chosen and any(row.place for row in rows)
    headers = [metric.term(result.options) for metric in metrics]
    lines = []
    for row in rows:
        cells = [Cell(_label_of(row, chosen))]
        for metric in metrics:
            key = metric.key
            cell = number_cell(getattr(row, key), metric.format, row.intervals.get(key))
            is_flattered = key == "bytes_per_token"
            cells.append(replace(cell, loss=describe_loss(row)) if is_flattered else cell)
        lines.append(cells + tables.standing_cells(row) if has_places else cells)
    headers += tables.STANDING_HEADERS if has_places else ()
    best = chosen or (None if result.parity_verdict else domain.recommended)
    bold = [_label_of(row, chosen) for row in rows if row.tokenizer == best]
    return Table(domain.name, ["Tokenizer", *headers], lines, bold_rows=bold)


def _short_loss(row: Measurement) -> str:
    return describe_loss(row).partition(" of ")[0]


def _heat_map(
    result: CompareResult, key: str, note: str, shade: Callable[[float, list[float]], float]
) -> Table:
    metric, lines = METRICS[key], []
    for domain in result.domains:
        values = [(getattr(row, key), row) for row in result.rows_of(domain)]
        lossless = [value for value, row in values if value and not row.lossy]
        cells = [
            replace(
                number_cell(value, metric.format),
                shade=shade(value, lossless) if value and not row.lossy else None,
                loss=_short_loss(row),
            )
            for value, row in values
        ]
        lines.append([Cell(domain.name), *cells])
    headers = ["Domain", *(compared.tokenizer for compared in result.tokenizers)]
    return Table(metric.term(result.options), headers, lines, note, is_heat_map=True)


def _markdown_blocks(result: CompareResult) -> Iterator[str]:
    yield "# Tokenizers compared"
    yield from map(tables.markdown_paragraph, describe_answer(result))
    if warning := describe_lossy(result):
        yield tables.markdown_paragraph(warning)
    for table in heat_maps(result):
        yield from markdown_section(table, "##")
    for domain in result.domains:
        yield f"## {tables.escape_markdown(domain.name)}"
        yield tables.escape_markdown(describe_eval_text(result, domain))
        for table in domain_tables(result, domain):
            yield from markdown_section(table, "###")
        for row in result.rows_of(domain):
            if row.worst_splits:
                title = f"Worst splits of {row.tokenizer}"
                yield from markdown_section(replace(worst_splits_table(row), title=title), "###")
    if result.overlaps:
        yield from markdown_section(overlap_table(result), "##")


REPORT = Report("compare/report.html", CompareResult.records, _markdown_blocks)
