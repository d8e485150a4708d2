"""This module writes a result as a report: an HTML page that needs no network, CSV or Markdown."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipelines.reporting import charts, glossary, text, tokens
from pipelines.reporting.progress import show_progress
from pipelines.reporting.results import Result
from pipelines.reporting.tables import Table, csv_text
from pipelines.reporting.usage import loading_snippet
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.cache import cached_entry, claim_entry, is_intact
from tokenizer_training.store.card_checksum import has_checksum, is_edited, with_checksum
from tokenizer_training.store.fingerprints import file_fingerprint
from tokenizer_training.store.folders import WORK_FOLDER, write_atomic

REPORT_MARK = '<meta name="generator" content="subwordlab">'
_SECTION = "file-hashes"
_MARKDOWN_MARK = "<!-- Made by subwordlab. -->"
# A file that starts with one of these is our own report, which a new one may replace.
_MARKS = (
    REPORT_MARK,
    _MARKDOWN_MARK,
    "tokenizer,domain,split,vocab_size,lossy,",
    "tokenizer,vocab_size,bits_per_byte,bits_per_byte_low,",
)


class Figure(NamedTuple):
    """A `Figure` is a chart with its caption."""

    svg: Markup
    caption: str
    legend: Sequence[str] = ()
    """The names of its series, in order."""


class Quotation(NamedTuple):
    """A `Quotation` is text that is shown as it is, after a prompt in bold."""

    title: str
    prompt: str
    text: str


Block = str | dict[str, str] | Table | Figure | Quotation
"""A part of a simple report. A string is a paragraph, and a dict is a list of facts."""


@dataclass(frozen=True)
class Report:
    """A command's view defines one of these, to show its result in a file or a notebook."""

    template: str
    """A Jinja template inside `pipelines`. A notebook shows its `summary`, without `details`."""
    functions: Sequence[Callable[..., object]] = ()
    """The template may call each of these by its name."""
    constants: Mapping[str, object] = field(default_factory=dict)
    csv_rows: Callable[[Any], Iterable[dict[str, Any]]] | None = None
    markdown_blocks: Callable[[Any], Iterable[str]] | None = None

    @classmethod
    def of_blocks(cls, describe: Callable[[Any], Iterable[Block]]) -> "Report":
        """Return a report without a template. `describe` yields its title and then its parts."""
        return cls("reporting/blocks.html", constants={"describe": describe})

    def write(self, result: Result, path: str | os.PathLike[str]) -> None:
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
                content = self._page_html(result, file.parent)
        content = content.encode(errors="backslashreplace").decode()
        file.parent.mkdir(parents=True, exist_ok=True)
        is_csv = file.suffix.lower() == ".csv"
        write_atomic(file, (content if is_csv else with_checksum(content)).encode())
        if is_csv:  # It has no place for a checksum, so the cache remembers that we wrote it.
            cached_entry(_SECTION, file_fingerprint(file), lambda entry: (entry / "csv").touch())

    def notebook_html(self, result: Result) -> str:
        """Return the summary as HTML that has no script, and styles nothing outside itself."""
        return self._render(result, "reporting/notebook.html", None)

    def _page_html(self, result: Result, folder: Path) -> str:
        script = read_asset("page.js")
        # The page lets this one script run, and no other.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        layout = "reporting/page.html"
        return self._render(result, layout, folder, script=Markup(script), script_hash=digest)

    def _render(self, result: Result, layout: str, folder: Path | None, **values: object) -> str:
        template = template_environment().get_template(self.template)
        return template.render(
            {**self.constants, **{function.__name__: function for function in self.functions}},
            result=result,
            layout=layout,
            style=Markup(f".subwordlab {{\n{read_asset('style.css')}{read_asset('tokens.css')}}}"),
            glossary=glossary.Glossary(has_links=folder is not None),
            snippets=[loading_snippet(location, folder) for location in result.locations],
            **values,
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
        *(text.mark_code, tokens.join_split_characters, tokens.token_lines),
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.tests["term"] = lambda value: isinstance(value, glossary.Term)
    environment.globals |= {"charts": charts, "report_mark": REPORT_MARK, "terms": glossary}
    return environment


def read_asset(name: str) -> str:
    """Return a style sheet or script of this package."""
    return (files("pipelines.reporting") / name).read_text("utf-8")


def check_report_path(path: Path, *, overwrite: bool = False) -> None:
    """Refuse a bad report path before any work is done, and never replace a file of the user's."""
    if (path := path.expanduser()).is_dir():
        example = path / "report.html"
        raise UserError(f"{path} is a folder. Give --report a file, such as {example}.")
    _require_known_suffix(path)
    if overwrite or not path.exists():
        return
    remedy = "Move it, or add --overwrite to replace it."
    if not is_report(path):
        raise UserError(f"{path} exists, and is not a report. {remedy}")
    if has_checksum(path) and is_edited(path):
        raise UserError(f"{path} has been edited. {remedy}")
    if not (has_checksum(path) or is_intact(claim_entry(_SECTION, file_fingerprint(path)).folder)):
        with show_progress() as progress:
            keep_copy(path, progress)


def keep_copy(path: Path, progress: Progress) -> None:
    """Keep a copy of a file that is about to be replaced, and that may have been edited."""
    folder = work if (work := path.parent / WORK_FOLDER).is_dir() else path.parent
    if not (copy := folder / f"{file_fingerprint(path)[:8]}-{path.name}").exists():
        write_atomic(copy, path.read_bytes())
        progress(Note(f"In case you edited {path}, {copy} keeps a copy of it."))


def is_report(path: Path) -> bool:
    """Return whether the path is a report that subwordlab wrote, even if it is edited since."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(500)
    return any(mark.encode() in start for mark in _MARKS)


def _require_known_suffix(path: Path) -> None:
    if path.suffix.lower() not in ("", ".html", ".htm", ".csv", ".md"):
        raise UserError(
            f"--report {path} must end in .html, .csv or .md. For JSON, use --json instead."
        )
