"""Blocks of Markdown, in which any text that is put in stays text."""

import re

from pipelines.writing.tables import Table
from pipelines.writing.text import on_one_line

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.")
_LIST_START = re.compile(r"\A\s*(\d*)(?=(?<!\d)[-+=]|(?<=\d)[.)])")


def plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", on_one_line(text))


def paragraph(text: str) -> str:
    """It may begin with a name such as `1.`, which would start a list."""
    return _LIST_START.sub(r"\1\\", plain(text))


def grid(table: Table) -> str:
    rows = [
        [cell.text + f" ({cell.interval})" * bool(cell.interval) for cell in row]
        for row in table.rows
    ]
    return _lines([*table.headers], ["---", *["---:"] * (len(table.headers) - 1)], rows)


def facts(rows: dict[str, str]) -> str:
    return _lines(["", ""], ["---", "---"], [[*row] for row in rows.items()])


def _lines(headers: list[str], rule: list[str], rows: list[list[str]]) -> str:
    lines = [[*map(plain, headers)], rule, *([*map(plain, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
