"""Show a comparison in the terminal, and as an HTML, Markdown or CSV report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import docstring_parser
from markupsafe import Markup

from pipelines.compare.options import MetricOptions
from pipelines.compare.parity import even_first
from pipelines.compare.result import ComparedDomain, CompareResult, Measurement
from pipelines.compare.token_counts import RARE_BELOW_COUNT
from pipelines.reporting import tables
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
    if any(map(_leaders_of, result.domains)):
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
        "Tokenizer": [_label_of(row) for row in rows],
        "Vocab": [format_number(row.vocab_size) for row in rows],
        "Bytes/token": [format_number(row.bytes_per_token, 3) for row in rows],
        "Exact": [format_percent(row.round_trip_rate) for row in rows],
        "Bigram": [format_number(row.bigram_bits_per_byte, 3) for row in rows],
    }
    if any(row.lossy for row in rows):
        columns["Lost"] = [format_percent(row.lost_rate) for row in rows]
    if _leaders_of(domain):
        columns["Behind"] = [tables.format_gap(row) for row in rows]
        columns["Place"] = [str(row.place or "") for row in rows]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
    print_line(domain.verdict)


def _print_parity(result: CompareResult, verdict: str) -> None:
    reference = result.domains[0]
    text = f"the same lines of {split_label(reference.split)}"
    print_heading(f"Tokens as a multiple of those for {reference.name}", text)
    table = _parity_table(result)
    print_tables(replace(table, title="", note="", terminal_columns=_MAX_PARITY_COLUMNS))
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
        f"never counts as the best. On {worst.domain}, {worst.tokenizer} {_describe_loss(worst)}"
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
        caption += f" {row.tokenizer} is not drawn, because it {_describe_loss(row)}."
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
    if result.parity_verdict:
        most_even = even_first(result.tokenizers, result.results)
        languages = f"these {len(result.domains)} languages"
        first = f"{most_even[0].tokenizer} treats {languages} most evenly." if most_even[1:] else ""
        return [*filter(None, [first, result.parity_verdict])]
    if len(result.domains) == 1:
        (domain,) = result.domains
        reasons = domain.recommendation.removeprefix(f"Use {domain.recommended}.").strip()
        return [*filter(None, [_advice(result), domain.verdict, reasons])]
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


def _describe_loss(row: Measurement) -> str:
    """Say in a few words what a tokenizer does to the text. A lossless one gets an empty string."""
    if row.lost_rate:
        return f"loses {format_percent(row.lost_rate)} of the text"
    if row.round_trip_rate < 1:
        return f"alters {format_percent(1 - row.round_trip_rate)} of the texts"
    return "can lose text" if row.lossy else ""


def _label_of(row: Measurement) -> str:
    """Return the name of a row's tokenizer, flagged if it is lossy."""
    return f"{row.tokenizer} (lossy)" if row.lossy else row.tokenizer


def _leaders_of(domain: ComparedDomain) -> list[str]:
    """Return the leaders of each vocabulary size that has more than one tokenizer."""
    return [name for group in domain.sizes if len(group.tokenizers) > 1 for name in group.leaders]


def summary_table(result: CompareResult, domain: ComparedDomain) -> Table:
    """Return a table of the few metrics that decide the verdict."""
    metrics = [METRICS[key] for key in _SUMMARY_KEYS]
    table = _metric_table(result, domain, domain.name, metrics)
    return replace(table, bold_rows=[domain.recommended]) if domain.recommended else table


def domain_tables(result: CompareResult, domain: ComparedDomain) -> Iterator[Table]:
    """Yield a table for each group of metrics, without the columns that apply to no tokenizer."""
    rows = result.rows_of(domain)
    measured = [m for m in METRICS.values() if any(getattr(r, m.key) is not None for r in rows)]
    for group in _GROUPS:
        if not (metrics := [metric for metric in measured if metric.group == group]):
            continue
        table = _metric_table(result, domain, group, metrics)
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
    maps = [
        _heat_map(result, "bytes_per_token", note, lambda value, row: (value / max(row)) ** 2),
        _heat_map(result, "bigram_bits_per_byte", note, lambda value, row: (min(row) / value) ** 6),
    ]
    return [_parity_table(result), *maps] if result.parity_verdict else maps


def _parity_table(result: CompareResult) -> Table:
    """Return the heat map of each language's tokens as a multiple of the first language's."""
    note = f"Tokens as a multiple of those for {result.domains[0].name}. {_SHADING}"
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
    result: CompareResult, domain: ComparedDomain, title: str, metrics: Sequence[Metric]
) -> Table:
    """Tabulate the metrics. Places follow the bigram score, if any size has several tokenizers."""
    leaders = _leaders_of(domain) if METRICS["bigram_bits_per_byte"] in metrics else []
    headers = [metric.term(result.options) for metric in metrics]
    lines = []
    for row in sorted(result.rows_of(domain), key=lambda row: row.lossy):
        cells = [Cell(_label_of(row))]
        for metric in metrics:
            key = metric.key
            cell = number_cell(getattr(row, key), metric.format, row.intervals.get(key))
            is_flattered = key == "bytes_per_token"
            cells.append(replace(cell, loss=_describe_loss(row)) if is_flattered else cell)
        lines.append(cells + tables.standing_cells(row) if leaders else cells)
    headers += tables.STANDING_HEADERS if leaders else ()
    return Table(title, ["Tokenizer", *headers], lines, bold_rows=leaders)


def _short_loss(row: Measurement) -> str:
    if row.lost_rate:
        return f"loses {format_percent(row.lost_rate)}"
    return "lossy" if row.lossy else ""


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


REPORT = Report("compare/report.html", CompareResult.records, _markdown_blocks)
