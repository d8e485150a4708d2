"""This module builds tables, and writes them as Markdown or CSV with all text escaped."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pipelines.reporting.text import escape_controls, format_number, on_one_line
from tokenizer_training.analysis.intervals import Interval

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.")
_LIST_START = re.compile(r"\A\s*(\d*)(?=(?<!\d)[-+=]|(?<=\d)[.)])")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


@dataclass(frozen=True)
class Cell:
    """A `Cell` has the text to show, and the value by which its column is sorted."""

    text: str
    value: float | None = None
    interval: str = ""
    shade: float | None = None
    """Its darkness in a heat map, from 0 to 1."""


@dataclass(frozen=True)
class Table:
    """A `Table` can be rendered as HTML or as Markdown."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    bold_rows: Sequence[str] = ()
    """The rows to show in bold, by the text of their first cell."""


class Placed(Protocol):
    """A `Placed` is a row of `compare` or `rank`, which has the fields of a `Standing`."""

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
    formatter: Callable[[float], str] = format_number,
    interval: Interval | None = None,
) -> Cell:
    """Return a cell for a number and its confidence interval. None is shown as a dash."""
    if value is None:
        return Cell("–")
    low, high = (formatter(interval.low), formatter(interval.high)) if interval else ("", "")
    return Cell(formatter(value), value, f"{low} to {high}" if low != high else "")


def standing_cells(row: Placed) -> list[Cell]:
    """Return the cells for a row's place, its gap to the leader, and the gap's p-value."""
    return [
        number_cell(row.place),
        number_cell(row.gap, lambda gap: f"{gap:+.3f}", row.gap_interval),
        number_cell(row.p_value, lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"),
    ]


def escape_markdown(text: str) -> str:
    """Escape text so that Markdown shows it literally, on one line."""
    return _MARKUP.sub(r"\\\g<0>", on_one_line(text))


def markdown_paragraph(text: str) -> str:
    """Escape a paragraph, which may begin with a name such as `1.` that would start a list."""
    return _LIST_START.sub(r"\1\\", escape_markdown(text))


def markdown_table(table: Table) -> str:
    """Format a table as Markdown, with each confidence interval in brackets."""
    rows = [[f"{c.text} ({c.interval})" if c.interval else c.text for c in r] for r in table.rows]
    return _markdown_rows([table.headers, ["---", *["---:"] * (len(table.headers) - 1)], *rows])


def markdown_facts(rows: dict[str, str]) -> str:
    """Format names and values as a Markdown table without headers."""
    return _markdown_rows([["", ""], ["---", "---"], *rows.items()])


def _markdown_rows(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(escape_markdown, row))} |" for row in rows)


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
    """Prefix text such as `=1+1` with a quote, so that a spreadsheet does not run it."""
    if not isinstance(value, str):
        return value
    return escape_controls(f"'{value}" if _FORMULA.match(value) else value)


def markdown_section(table: Table, level: str) -> list[str]:
    """Return a heading at a level such as `##`, and the table under it."""
    return [f"{level} {escape_markdown(table.title)}", markdown_table(table)]


def format_gap(row: Placed) -> str:
    """Format a row's gap to the leader, as in `+0.012 ±0.004`."""
    return "" if row.gap is None else f"{row.gap:+.3f}{format_margin(row.gap_interval)}"


def format_margin(interval: Interval | None) -> str:
    """Format half the width of a confidence interval, as in ` ±0.004`."""
    return f" ±{(interval.high - interval.low) / 2:.3f}" if interval else ""
