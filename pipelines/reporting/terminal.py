"""Print to the terminal, through a console that lets no text act as markup or as a control."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import rich.console
from rich import box
from rich.cells import cell_len
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Span, Text

from pipelines.reporting import tables
from pipelines.reporting.text import escape_controls, on_one_line

# Blue and amber, which people who confuse red and green can tell apart.
_TOKEN_STYLES = "black on #a8d0f0", "black on #f5d58c"


class Console(rich.console.Console):
    """A console that spells out the control characters in all that it prints, however nested.

    Names, labels and tokens come from other people, and an escape sequence can drive a terminal.
    """

    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def render(
        self,
        renderable: rich.console.RenderableType,
        options: rich.console.ConsoleOptions | None = None,
    ) -> Iterable[Segment]:
        """Render anything. Rich calls this again for each cell of a table."""
        text = Text(renderable) if isinstance(renderable, str) else renderable
        return super().render(_escaped(text) if isinstance(text, Text) else text, options)


def _escaped(text: Text) -> Text:
    if (plain := escape_controls(text.plain)) == text.plain:
        return text

    def moved(offset: int) -> int:
        return len(escape_controls(text.plain[:offset]))

    escaped = text.blank_copy(plain)
    escaped.spans = [Span(moved(start), moved(end), style) for start, end, style in text.spans]
    return escaped


def print_heading(title: str, detail: str = "") -> None:
    """Print a bold title after a blank line, with any detail in brackets."""
    detail = f" ({detail})" if detail else ""
    Console().print(Text.assemble("\n", (on_one_line(title), "bold"), (on_one_line(detail), "dim")))


def print_line(sentence: str, style: str = "", *, wrap: bool = True) -> None:
    """Print text in a Rich style. Turn `wrap` off for text that the user may copy."""
    Console().print(Text(escape_controls(sentence), style), soft_wrap=not wrap)


def print_verdict(sentences: Sequence[str]) -> None:
    """Print each sentence on a line of its own, and the first in bold."""
    for index, sentence in enumerate(sentences):
        print_line(sentence, "" if index else "bold")


def print_table(headers: Sequence[object], rows: Sequence[Sequence[str]]) -> None:
    """Print a table with names in its first column, and right-aligned values under each header."""
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style=""
    )
    table.add_column(escape_controls(str(headers[0])), overflow="fold")
    for index, header in enumerate(map(str, headers[1:]), 1):
        title = Text(escape_controls(header))
        width = max((len(row[index]) for row in rows), default=0)
        table.add_column(
            title, justify="right" if header else "left", overflow="fold", min_width=width
        )
    for row in rows:
        table.add_row(*(Text(escape_controls(cell)) for cell in row))
    Console().print(table)


def print_tables(*shown: tables.Table) -> None:
    """Print each table under its title, if it has one. A wide one is continued below."""
    for table in shown:
        if table.title:
            print_heading(str(table.title))
        for part in table.split(table.terminal_columns):
            print_table(part.headers, [[*map(str, row)] for row in part.all_rows])
        if table.note:
            print_line(table.note, "dim")


def print_next_steps(commands: Sequence[Sequence[str]]) -> None:
    """Print commands to try next, each given as a list of arguments."""
    print_heading("Try next")
    for command in commands:
        print_line(format_command(command), "cyan", wrap=False)


def format_command(arguments: Sequence[str]) -> str:
    """Return the line that runs subwordlab with these arguments."""
    return f"{_program()} {shlex.join(arguments)}"


def _program() -> str:
    """Return the program as it can be typed here. After `make demo` it is not on the PATH."""
    if Path(sys.argv[0]).name != "subwordlab" or shutil.which("subwordlab"):
        return "subwordlab"
    path, cwd = Path(sys.argv[0]).absolute(), Path.cwd()
    return shlex.quote(str(path.relative_to(cwd) if path.parent.is_relative_to(cwd) else path))


def print_facts(rows: dict[str, str]) -> None:
    """Print names and values in two columns."""
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows.items():
        grid.add_row(Text(name, "dim"), Text(escape_controls(value)))
    Console().print(grid)


def print_aligned(columns: Sequence[Sequence[str]], *, is_coloured: bool = False) -> None:
    """Print short columns side by side, and wrap to new lines when the terminal is full."""
    console, lines = Console(), list[list[Text]]()
    for index, column in enumerate(columns):
        width = max(map(cell_len, column)) + 1
        if not lines or lines[-1][0].cell_len + width > console.width:
            lines.append([Text(), *(Text(style="dim" if is_coloured else "") for _ in column[1:])])
        for row, (line, cell) in enumerate(zip(lines[-1], column, strict=True)):
            style = _TOKEN_STYLES[index % 2] if is_coloured and not row else ""
            line.append(cell, style).append(" " * (width - cell_len(cell)))
    for line in (line for group in lines for line in group if line.plain.strip()):
        console.print(line, soft_wrap=True)
