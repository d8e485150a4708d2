"""Blocks of Markdown, in which any text that is put in stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pipelines.reporting.text import escape_controls, format_number, on_one_line
from tokenizer_training.analysis.intervals import Interval

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.")
_LIST_START = re.compile(r"\A\s*(\d*)(?=(?<!\d)[-+=]|(?<=\d)[.)])")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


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


class Placed(Protocol):
    """A row of `compare` or `rank`, which has the fields of a `Standing`."""

    @property
    def place(self) -> int | None: ...
    @property
    def gap(self) -> float | None: ...
    @property
    def gap_interval(self) -> Interval | None: ...
    @property
    def p_value(self) -> float | None: ...


def number_cell(
    value: float | None,
    written: Callable[[float], str] = format_number,
    interval: Interval | None = None,
) -> Cell:
    if value is None:
        return Cell("–")
    low, high = (written(interval.low), written(interval.high)) if interval else ("", "")
    reach = f"{low} to {high}" * (low != high)
    return Cell(written(value), value, reach)


def standing_cells(one: Placed) -> list[Cell]:
    return [
        number_cell(one.place),
        number_cell(one.gap, lambda gap: f"{gap:+.3f}", one.gap_interval),
        number_cell(one.p_value, lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"),
    ]


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", on_one_line(text))


def markdown_paragraph(text: str) -> str:
    """It may begin with a name such as `1.`, which would start a list."""
    return _LIST_START.sub(r"\1\\", escape_markdown(text))


def markdown_table(table: Table) -> str:
    rows = [
        [cell.text + f" ({cell.interval})" * bool(cell.interval) for cell in row]
        for row in table.rows
    ]
    return _lines([*table.headers], ["---", *["---:"] * (len(table.headers) - 1)], rows)


def markdown_facts(rows: dict[str, str]) -> str:
    return _lines(["", ""], ["---", "---"], [[*row] for row in rows.items()])


def _lines(headers: list[str], rule: list[str], rows: list[list[str]]) -> str:
    lines = [
        [*map(escape_markdown, headers)],
        rule,
        *([*map(escape_markdown, row)] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def csv_text(rows: Iterable[dict[str, Any]]) -> str:
    """Write rows as CSV at full precision. A value of None becomes an empty cell."""
    escaped = [{name: _escape_formula(value) for name, value in row.items()} for row in rows]
    file = io.StringIO()
    writer = csv.DictWriter(file, escaped[0])
    writer.writeheader()
    writer.writerows(escaped)
    return file.getvalue()


def interval_columns(name: str, interval: Interval | None) -> dict[str, float | None]:
    """Return the CSV columns `NAME_low` and `NAME_high`."""
    low, high = (interval.low, interval.high) if interval else (None, None)
    return {f"{name}_low": low, f"{name}_high": high}


def _escape_formula(value: object) -> object:
    """A spreadsheet would run `=1+1`, and takes `'=1+1` for text."""
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value)) + escape_controls(value)


def markdown_section(table: Table, level: str) -> list[str]:
    return [f"{level} {table.title}", markdown_table(table)]


def format_gap(one: Placed) -> str:
    return "" if one.gap is None else f"{one.gap:+.3f}{format_margin(one.gap_interval)}"


def format_margin(interval: Interval | None) -> str:
    return f" ±{(interval.high - interval.low) / 2:.3f}" if interval else ""
