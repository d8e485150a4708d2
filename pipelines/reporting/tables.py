"""Build tables, and write them as Markdown or CSV with all text escaped."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pipelines.reporting.glossary import BEHIND_THE_LEADER, P_VALUE, PLACE, Term
from pipelines.reporting.text import escape_controls, format_number, on_one_line, show_whitespace
from tokenizer_training.analysis.intervals import Interval

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.")
_LIST_START = re.compile(r"\A\s*(\d*)(?=(?<!\d)[-+=]|(?<=\d)[.)])")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
STANDING_HEADERS = PLACE, BEHIND_THE_LEADER, P_VALUE


@dataclass(frozen=True)
class Cell:
    """The text to show, and the value by which its column is sorted."""

    text: str
    value: float | None = None
    interval: str = ""
    shade: float | None = None
    """The strength of its colour in a heat map, from 0 to 1."""
    loss: str = ""
    """For the value of a lossy tokenizer, how much text that loses."""
    term: Term | None = None
    """The metric that the cell names, if metrics are the table's rows."""
    tokens: Sequence[str] = ()
    """The tokens that a page draws in place of the text."""

    def __str__(self) -> str:
        return f"{self.text} ({self.loss})" if self.loss else self.text


@dataclass(frozen=True)
class Table:
    """A table for the terminal, HTML or Markdown."""

    title: str | Term
    headers: Sequence[str | Term]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    bold_rows: Sequence[str] = ()
    """The rows to show in bold, by the text of their first cell."""
    footer: Sequence[Cell] = ()
    """A last row, which stays last when the others are sorted."""
    is_heat_map: bool = False
    is_sortable: bool = True
    terminal_columns: int = 5
    """With more columns of values than this, the terminal continues the table below."""

    @property
    def all_rows(self) -> Sequence[Sequence[Cell]]:
        """The rows, with the footer."""
        return [*self.rows, self.footer] if self.footer else self.rows

    def split(self, max_columns: int) -> Iterator["Table"]:
        """Yield tables of about equal width, each with the first column and some of the others."""
        count = max(1, len(self.headers) - 1)
        width = math.ceil(count / math.ceil(count / max_columns))
        for start in range(1, count + 1, width):
            columns = slice(start, start + width)
            yield replace(
                self,
                headers=[*self.headers[:1], *self.headers[columns]],
                rows=[[*row[:1], *row[columns]] for row in self.rows],
                footer=[*self.footer[:1], *self.footer[columns]],
            )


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
    formatter: Callable[[float], str] = format_number,
    interval: Interval | None = None,
) -> Cell:
    """Return a cell for a number and its confidence interval. None is shown as a dash."""
    if value is None:
        return Cell("–")
    low, high = (formatter(interval.low), formatter(interval.high)) if interval else ("", "")
    return Cell(formatter(value), value, f"{low} to {high}" if low != high else "")


def tokens_cell(tokens: Sequence[str], separator: str = "|") -> Cell:
    """Return a cell that a page draws as coloured tokens. Elsewhere, they are separated text."""
    return Cell(separator.join(map(show_whitespace, tokens)), tokens=tokens)


def standing_cells(row: Placed) -> list[Cell]:
    """Return the cells for a row's place, its gap to the leader, and the gap's p-value."""
    if row.place and row.gap is None:  # The values sort the leader next to its closest rival.
        return [number_cell(row.place), Cell("leader", 0), Cell("–", 1)]
    return [
        number_cell(row.place),
        number_cell(row.gap, lambda gap: f"{gap:+.3f}", row.gap_interval),
        number_cell(row.p_value, lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"),
    ]


def format_gap(row: Placed) -> str:
    """Format a row's gap to the leader, as in `+0.012 ±0.004`."""
    return "" if row.gap is None else f"{row.gap:+.3f}{format_margin(row.gap_interval)}"


def format_margin(interval: Interval | None) -> str:
    """Format half the width of a confidence interval, as in ` ±0.004`."""
    return f" ±{(interval.high - interval.low) / 2:.3f}" if interval else ""


def escape_markdown(text: str) -> str:
    """Escape text so that Markdown shows it literally, on one line."""
    return _MARKUP.sub(r"\\\g<0>", on_one_line(text))


def markdown_paragraph(text: str) -> str:
    """Escape a paragraph, which may begin with a name such as `1.` that would start a list."""
    return _LIST_START.sub(r"\1\\", escape_markdown(text))


def markdown_table(table: Table) -> str:
    """Format a table as Markdown, with each confidence interval in brackets."""
    headers = [*map(str, table.headers)]
    rows = [[_with_remarks(cell) for cell in row] for row in table.all_rows]
    return _markdown_rows([headers, ["---", *["---:"] * (len(headers) - 1)], *rows])


def markdown_section(table: Table, level: str) -> list[str]:
    """Return a heading at a level such as `##`, and the table under it."""
    return [f"{level} {escape_markdown(str(table.title))}", markdown_table(table)]


def _with_remarks(cell: Cell) -> str:
    remarks = "; ".join(filter(None, [cell.interval, cell.loss]))
    return f"{cell.text} ({remarks})" if remarks else cell.text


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
