"""This module builds the tables of a comparison, and says how much text a tokenizer loses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pipelines.compare.metrics import METRICS, Metric
from pipelines.compare.result import ComparedDomain, CompareResult, Measurement
from pipelines.reporting.glossary import Term
from pipelines.reporting.tables import (
    STANDING_HEADERS,
    Cell,
    Table,
    number_cell,
    standing_cells,
    tokens_cell,
)
from pipelines.reporting.text import format_number, format_percent, show_whitespace

_GINI = Term(
    "Gini",
    "The Gini coefficient of the languages' token counts. It is 0 if every language takes the same "
    "number of tokens.",
    "lower",
)
_JACCARD = Term("Jaccard index", "The tokens in both vocabularies, divided by those in either.")
_SUMMARY_KEYS = "vocab_size", "bytes_per_token", "round_trip_rate", "bigram_bits_per_byte"
_SHADING = "A stronger blue is better. A lossy tokenizer is not shaded, since it is never the best."


def describe_loss(row: Measurement) -> str:
    """Say in a few words what a tokenizer does to the text. A lossless one gets an empty string."""
    if row.lost_rate:
        return f"loses {format_percent(row.lost_rate)} of the text"
    if row.round_trip_rate < 1:
        return f"alters {format_percent(1 - row.round_trip_rate)} of the texts"
    return "can lose text" if row.lossy else ""


def label_of(row: Measurement) -> str:
    """Return the name of a row's tokenizer, flagged if it is lossy."""
    return f"{row.tokenizer} (lossy)" if row.lossy else row.tokenizer


def leaders_of(domain: ComparedDomain) -> list[str]:
    """Return the leaders of each vocabulary size that has more than one tokenizer."""
    return [name for group in domain.sizes if len(group.tokenizers) > 1 for name in group.leaders]


def summary_table(result: CompareResult, domain: ComparedDomain) -> Table:
    """Return a table of the few metrics that decide the verdict."""
    metrics = [METRICS[key] for key in _SUMMARY_KEYS]
    table = _metric_table(result, domain, domain.name, metrics)
    return replace(table, bold_rows=[domain.recommended]) if domain.recommended else table


def domain_tables(result: CompareResult, domain: ComparedDomain) -> Iterator[Table]:
    """Yield a table for each group of metrics, without the columns that apply to no tokenizer."""
    rows, groups = result.rows_of(domain), dict[str, list[Metric]]()
    for metric in METRICS.values():
        if any(getattr(row, metric.key) is not None for row in rows):
            groups.setdefault(metric.group, []).append(metric)
    for group, metrics in groups.items():
        table = _metric_table(result, domain, group, metrics)
        if group == "Fidelity" and any((row.character_error_rate or 0) > 1 for row in rows):
            note = "Character errors pass 100% where the decoding is longer than the text."
            table = replace(table, note=note)
        yield table


def worst_splits_table(row: Measurement) -> Table:
    """Return a table of the frequent strings on which a tokenizer spends the most extra tokens."""
    rows = [
        [Cell(show_whitespace(split.text)), tokens_cell(split.tokens), number_cell(split.count)]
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
    return [parity_table(result), *maps] if result.parity_verdict else maps


def parity_table(result: CompareResult) -> Table:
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
    """The bigram score is followed by places and gaps, if any size has several tokenizers."""
    leaders = leaders_of(domain) if METRICS["bigram_bits_per_byte"] in metrics else []
    headers = [metric.term(result.options) for metric in metrics]
    lines = []
    for row in sorted(result.rows_of(domain), key=lambda row: row.lossy):
        cells = [Cell(label_of(row))]
        for metric in metrics:
            cell = number_cell(
                getattr(row, metric.key), metric.format, row.intervals.get(metric.key)
            )
            is_flattered = metric.key == "bytes_per_token"
            cells.append(replace(cell, loss=describe_loss(row)) if is_flattered else cell)
        lines.append(cells + standing_cells(row) if leaders else cells)
    headers += STANDING_HEADERS if leaders else ()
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
