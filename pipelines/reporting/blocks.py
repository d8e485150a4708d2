"""The blocks that describe a result once, for both the terminal and a page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pipelines.reporting import terminal
from pipelines.reporting.report import Figure
from pipelines.reporting.tables import Table
from pipelines.reporting.text import escape_controls


class Heading(NamedTuple):
    """The title of the blocks that follow it."""

    title: str
    detail: str = ""


class Line(NamedTuple):
    """A sentence that is `dim` for an aside or `yellow` for a caveat, or `cyan` code."""

    text: str
    style: str = ""
    wrap: bool = True


class Quotation(NamedTuple):
    """Text that is shown as it is, after a prompt in bold."""

    title: str
    prompt: str
    text: str


class NextSteps(NamedTuple):
    """Commands to try. A page leaves them out, since it may be published and they hold paths."""

    commands: Sequence[Sequence[str]]


class PageOnly(NamedTuple):
    """Blocks that the terminal has no room for. They are made only for a page: charts are slow."""

    make: Callable[[Any], Iterable["Block | Figure"]]
    subject: object
    instead: "Block | None" = None
    """What the terminal shows in their place."""


Block = str | Mapping[Any, Any] | Table | Heading | Line | Quotation | NextSteps | PageOnly
"""A string is a sentence. A mapping lists facts: a name or a `Term`, and text or a `Cell`."""


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print blocks to the terminal. `macros.html` draws them on a page."""
    for block in blocks:
        match block:
            case str():
                terminal.print_line(block)
            case Line(text, style, wrap):
                terminal.print_line(text, style, wrap=wrap)
            case Heading(title, detail):
                terminal.print_heading(title, detail)
            case Mapping():
                terminal.print_facts({str(name): str(value) for name, value in block.items()})
            case Table():
                terminal.print_tables(block)
            case Quotation(title, prompt, text):
                terminal.print_heading(title)
                print(escape_controls(prompt + text), end="")
            case NextSteps(commands):
                terminal.print_next_steps(commands)
            case PageOnly(instead=instead) if instead is not None:
                print_blocks([instead])
