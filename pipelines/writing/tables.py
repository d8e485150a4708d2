"""Results as tables, before they become HTML or Markdown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pipelines.results.comparison import ComparedDomain, CompareResult, Measurement
from pipelines.results.ranking import Ranked, RankResult
from pipelines.writing.metrics import GROUPS, METRICS, Metric
from pipelines.writing.text import figure, percent, three_digits
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.wording import byte_size, in_short


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    """To sort by."""
    interval: str = ""
    shade: float | None = None
    """In a heat map, from 0 to 1."""


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    strong: Sequence[str] = field(default_factory=list)
    """The first cells of the rows that lead."""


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
    for title, metrics in GROUPS.items():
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
    cells = [[Cell(name_of(one)), *(_measured(one, m) for m in metrics)] for one in rows]
    if leaders:
        headers += ["Place in its size", "Behind the leader", "p"]
        cells = [[*own, *_standing(one)] for own, one in zip(cells, rows, strict=True)]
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
        Cell(figure(t.gini, 3) + " (lossy)" * (t.tokenizer in lossy)) for t in result.tokenizers
    ]
    return Table(table.title, table.headers, [*table.rows, ginis], note, strong=["Gini"])


def overlap_table(result: CompareResult) -> Table:
    rows = [
        [Cell(" and ".join(one.tokenizers)), _number(one.shared), _number(one.jaccard, percent)]
        for one in result.overlaps
    ]
    note = "Tokens are taken as strings, whether they start a word or continue one."
    return Table("Overlap of vocabularies", ["Pair", "Shared", "Of those in either"], rows, note)


def ranking_tables(result: RankResult) -> list[Table]:
    return [places_table(result), costs_table(result)]


def places_table(result: RankResult) -> Table:
    places = [
        [
            Cell(one.tokenizer),
            _number(one.bits_per_byte, three_digits, one.interval),
            *_standing(one),
            _number(one.bigram_bits_per_byte, three_digits),
            _number(one.bytes_per_token, three_digits),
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
            _number(one.steps),
            _number(one.trained_bytes, byte_size),
            _number(one.trained_tokens, in_short),
            _number(one.epochs, lambda epochs: f"{epochs:.2f}"),
            _number(one.flops, in_short),
            _number(one.parameters, in_short),
            _number(one.context_bytes),
        ]
        for one in result.results
    ]
    spent = ["Steps", "Text", "Tokens", "Epochs", "FLOPs", "Parameters", "Context, bytes"]
    return Table("What each model was given", ["Tokenizer", *spent], costs)


def _number(
    value: float | None, written: Callable[[float], str] = figure, interval: Interval | None = None
) -> Cell:
    if value is None:
        return Cell("–")
    low, high = (written(interval.low), written(interval.high)) if interval else ("", "")
    reach = f"{low} to {high}" * (low != high)
    return Cell(written(value), value, reach)


def _measured(one: Measurement, metric: Metric) -> Cell:
    return _number(getattr(one, metric.key), metric.written, one.intervals.get(metric.key))


def _standing(one: Measurement | Ranked) -> list[Cell]:
    return [
        _number(one.place),
        _number(one.gap, lambda gap: f"{gap:+.3f}", one.gap_interval),
        _number(one.p_value, lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"),
    ]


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
                cells.append(_number(value, lambda value: f"{metric.written(value)} (lossy)"))
            elif value:
                cells.append(Cell(metric.written(value), value, shade=shade(value, exact)))
            else:
                cells.append(_number(value))
        rows.append(cells)
    return Table(metric.title, ["Domain", *(t.tokenizer for t in result.tokenizers)], rows, note)
