"""What terminal output is made of. All text goes in as `Text`, so none is read as markup."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pipelines.reporting.text import escape_controls

# Blue and amber, which people who confuse red and green can tell apart.
_TOKEN_STYLES = "black on #a8d0f0", "black on #f5d58c"


def print_heading(title: str, detail: str = "") -> None:
    Console().print(
        Text.assemble(
            "\n", (escape_controls(title), "bold"), (f" ({detail})" if detail else "", "dim")
        )
    )


def print_line(sentence: str, style: str = "", *, wrap: bool = True) -> None:
    Console().print(Text(escape_controls(sentence), style), soft_wrap=not wrap)


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style=""
    )
    table.add_column(headers[0], overflow="fold")
    for number, header in enumerate(headers[1:], 1):
        table.add_column(
            Text(escape_controls(header)),
            justify="right",
            overflow="fold",
            min_width=max((len(row[number]) for row in rows), default=0),
        )
    for row in rows:
        table.add_row(*(Text(escape_controls(cell)) for cell in row))
    Console().print(table)


def print_report_paths(paths: Sequence[Path]) -> None:
    if paths:
        print_heading("Report")
    for path in paths:
        print_line(str(path), wrap=False)


def print_next_steps(commands: Sequence[Sequence[str]]) -> None:
    print_heading("Try next")
    for command in commands:
        print_line(f"{_program()} {shlex.join(command)}", "cyan", wrap=False)


def _program() -> str:
    """As it can be typed here: after `make demo` it is in .venv, and not on the PATH."""
    is_ours = Path(sys.argv[0]).name == "subwordlab"
    if not is_ours or shutil.which("subwordlab"):
        return "subwordlab"
    path = Path(sys.argv[0]).absolute()
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.parent.is_relative_to(Path.cwd()) else path)
    )


def print_facts(rows: dict[str, str]) -> None:
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows.items():
        grid.add_row(Text(name, "dim"), Text(escape_controls(value)))
    Console().print(grid)


def print_aligned(columns: Sequence[Sequence[str]], *, is_coloured: bool = False) -> None:
    """Columns of a few cells each, side by side, going on below when the line is full."""
    console, lines = Console(), list[list[Text]]()
    for number, column in enumerate(columns):
        cells = max(map(cell_len, column)) + 1
        if not lines or lines[-1][0].cell_len + cells > console.width:
            lines.append(
                [Text(style="dim" * (is_coloured and row > 0)) for row in range(len(column))]
            )
        for row, (line, cell) in enumerate(zip(lines[-1], column, strict=True)):
            style = _TOKEN_STYLES[number % 2] if is_coloured and not row else ""
            line.append(cell, style).append(" " * (cells - cell_len(cell)))
    for line in (line for group in lines for line in group if line.plain.strip()):
        console.print(line, soft_wrap=True)
