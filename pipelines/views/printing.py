"""What terminal output is made of. All text goes in as `Text`, so none is read as markup."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pipelines.views.text import harmless


def heading(title: str, detail: str = "") -> None:
    Console().print(
        Text.assemble("\n", (harmless(title), "bold"), (f" ({detail})" if detail else "", "dim"))
    )


def say(sentence: str, style: str = "", *, wrap: bool = True) -> None:
    Console().print(Text(harmless(sentence), style), soft_wrap=not wrap)


def table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style=""
    )
    table.add_column(headers[0], overflow="fold")
    for number, header in enumerate(headers[1:], 1):
        table.add_column(
            Text(harmless(header)),
            justify="right",
            overflow="fold",
            min_width=max(len(row[number]) for row in rows),
        )
    for row in rows:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    Console().print(table)


def next_steps(commands: Sequence[Sequence[str]]) -> None:
    heading("Try next")
    for command in commands:
        say(f"{_program()} {shlex.join(command)}", "cyan", wrap=False)


def _program() -> str:
    """As it can be typed here: after `make demo` it is in .venv, and not on the PATH."""
    is_ours = Path(sys.argv[0]).name == "subwordlab"
    if not is_ours or shutil.which("subwordlab"):
        return "subwordlab"
    path = Path(sys.argv[0]).absolute()
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.parent.is_relative_to(Path.cwd()) else path)
    )


def facts(rows: dict[str, str]) -> None:
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows.items():
        grid.add_row(Text(name, "dim"), Text(harmless(value)))
    Console().print(grid)
