"""This module writes a result as a report: an HTML page that needs no network, CSV or Markdown."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipelines.reporting import charts, text
from pipelines.reporting.tables import csv_text
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.store.folders import write_atomic

REPORT_MARK = '<meta name="generator" content="subwordlab">'
_MARKDOWN_MARK = "<!-- Made by subwordlab. -->"
# A file that starts with one of these is our own report, which a new one may replace.
_MARKS = (
    REPORT_MARK,
    _MARKDOWN_MARK,
    "tokenizer,domain,split,vocab_size,lossy,",
    "tokenizer,vocab_size,bits_per_byte,bits_per_byte_low,",
)


@dataclass(frozen=True)
class Report:
    """A command's view defines one of these, to say how its result is written to a file."""

    template: str
    """The path of the Jinja template inside `pipelines`, such as `rank/report.html`."""
    functions: Sequence[Callable[..., object]] = ()
    """The template may call each of these by its name."""
    constants: Mapping[str, object] = field(default_factory=dict)
    csv_rows: Callable[[Any], Iterable[dict[str, Any]]] | None = None
    markdown_blocks: Callable[[Any], Iterable[str]] | None = None

    def write(self, result: object, path: str | os.PathLike[str]) -> None:
        """Write the result in the format that the file's suffix names."""
        file = Path(path).expanduser()
        _require_known_suffix(file)
        match file.suffix.lower():
            case ".csv" if self.csv_rows:
                content = csv_text(self.csv_rows(result))
            case ".md" if self.markdown_blocks:
                footer = "The ranges in brackets are 95% confidence intervals.\n"
                content = "\n\n".join([_MARKDOWN_MARK, *self.markdown_blocks(result), footer])
            case ".csv" | ".md":
                problem = f"Only compare and rank have a {file.suffix} report."
                raise UserError(f"{problem} Give an .html file.")
            case _:
                content = self._html(result)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(file, content.encode(errors="backslashreplace"))

    def _html(self, result: object) -> str:
        script = (files("pipelines.reporting") / "sorting.js").read_text("utf-8")
        template = template_environment().get_template(self.template)
        return template.render(
            {**self.constants, **{function.__name__: function for function in self.functions}},
            result=result,
            script=Markup(script),
            # The page lets this one script run, and no other.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


@cache
def template_environment() -> Environment:
    """Return the Jinja environment, which escapes all text that goes into a page."""
    environment = Environment(
        loader=PackageLoader("pipelines", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.escape_controls(value) if type(value) is str else value,
    )
    filters = (
        *(text.describe_compressor, text.format_duration, text.format_number, text.format_percent),
        *(text.show_whitespace, text.split_label, format_bytes, pluralize),
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.globals |= {"charts": charts, "report_mark": REPORT_MARK}
    return environment


def check_report_path(path: Path, *, overwrite: bool = False) -> None:
    """Refuse a bad `--report` before any work is done, and never replace a file of the user's."""
    if path.is_dir():
        example = path / "report.html"
        raise UserError(f"{path} is a folder. Give --report a file, such as {example}.")
    _require_known_suffix(path)
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            start = file.read(500)
        if not any(mark.encode() in start for mark in _MARKS):
            raise UserError(
                f"{path} exists, and is not a report. Choose another --report, or add --overwrite."
            )


def _require_known_suffix(path: Path) -> None:
    if path.suffix.lower() not in ("", ".html", ".htm", ".csv", ".md"):
        raise UserError(
            f"--report {path} must end in .html, .csv or .md. For JSON, use --json instead."
        )
