"""Write a result as a report: an HTML page that needs no network, CSV or Markdown."""

import base64
import codecs
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipelines.reporting import charts, glossary, text
from pipelines.reporting.progress import show_progress
from pipelines.reporting.tables import csv_text
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, join_names, pluralize
from tokenizer_training.loading.base import readable_bytes
from tokenizer_training.options import IS_COMMAND
from tokenizer_training.parsing import path_exists
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store import fingerprints
from tokenizer_training.store.cache import cached_entry, claim_entry, is_intact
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
# We write a stray byte as <e4>, and SentencePiece as <0xE4>.
_BYTE = re.compile(r"<([89a-f][0-9a-f])>|<0x([0-9A-F]{2})>")
_CONTINUATION = re.compile(rb"[\x80-\xbf]")


class Figure(NamedTuple):
    """A chart with its caption."""

    svg: Markup
    caption: str
    legend: Sequence[str] = ()
    """The names of its series, in order."""


@dataclass(frozen=True)
class Location:
    """The folders or Hub ids from which `transformers` loads an answer."""

    tokenizer: str
    model: str | None = None
    model_class: str = "AutoModelForCausalLM"
    corpora: Sequence[str] = ()
    """The names of the corpora that it is the answer for."""


@dataclass(frozen=True)
class Report:
    """How a command's result is shown in a file or a notebook.

    A template gets the module `pipelines.NAME.view`, whose functions it calls, as `view("NAME")`.
    """

    template: str = "reporting/blocks.html"
    """A Jinja template inside `pipelines`. A notebook shows its `summary`, without `details`."""
    csv_rows: Callable[[Any], Iterable[dict[str, Any]]] | None = None
    markdown_blocks: Callable[[Any], Iterable[str]] | None = None
    describe: Callable[[Any], Iterable[Any]] = lambda _: ()
    """What yields a result's blocks, which the terminal and the default template both show."""
    title: str = ""
    """The title of a page of blocks. Default: the heading that they begin with."""

    def write(self, result: Any, path: str | os.PathLike[str]) -> None:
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
        write_atomic(file, (content if is_csv else fingerprints.with_checksum(content)).encode())
        if is_csv:  # It has no place for a checksum, so the cache remembers that we wrote it.
            cached_entry(
                _SECTION, fingerprints.file_fingerprint(file), lambda entry: (entry / "csv").touch()
            )

    def notebook_html(self, result: Any) -> str:
        """Return the summary as HTML that has no script, and styles nothing outside itself."""
        return self._render(result, "reporting/notebook.html", None)

    def _page_html(self, result: Any, folder: Path) -> str:
        script = read_asset("page.js")
        # The page lets this one script run, and no other.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        layout = "reporting/page.html"
        return self._render(result, layout, folder, script=Markup(script), script_hash=digest)

    def _render(self, result: Any, layout: str, folder: Path | None, **values: object) -> str:
        template = template_environment().get_template(self.template)
        return template.render(
            report=self,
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
        *(text.mark_code, join_split_characters, token_lines),
    )
    environment.filters |= {function.__name__: function for function in filters}
    environment.tests["a"] = lambda value, kind: type(value).__name__ == kind
    environment.globals |= {"charts": charts, "report_mark": REPORT_MARK, "terms": glossary}
    environment.globals["view"] = lambda command: import_module(f"pipelines.{command}.view")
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
    if fingerprints.has_checksum(path) and fingerprints.is_edited(path):
        raise UserError(f"{path} has been edited. {remedy}")
    if not (
        fingerprints.has_checksum(path)
        or is_intact(claim_entry(_SECTION, fingerprints.file_fingerprint(path)).folder)
    ):
        with show_progress() as progress:
            keep_copy(path, progress)


def keep_copy(path: Path, progress: Progress) -> None:
    """Keep a copy of a file that is about to be replaced, and that may have been edited."""
    folder = work if (work := path.parent / WORK_FOLDER).is_dir() else path.parent
    if not (copy := folder / f"{fingerprints.file_fingerprint(path)[:8]}-{path.name}").exists():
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
        hint = " For JSON, use --json instead." if IS_COMMAND.get() else ""
        raise UserError(f"The report {path} must end in .html, .csv or .md.{hint}")


def loading_snippet(location: Location, report_folder: Path | None) -> tuple[str, str]:
    """Return a sentence and the code that loads a location, for a report or else a notebook."""
    tokenizer, model, where = location.tokenizer, location.model, ""
    paths = filter(None, (tokenizer, model))
    # A run's report may be published, so it does not say where on this machine the run is.
    if report_folder and all(_is_inside(path, report_folder) for path in paths):
        tokenizer = _relative(tokenizer, report_folder)
        model = model and _relative(model, report_folder)
        where = ", in the folder of this report"
    if tokenizer.endswith(".json"):
        classes, call = ["PreTrainedTokenizerFast"], f"(tokenizer_file={_quote(tokenizer)})"
    else:
        classes, call = ["AutoTokenizer"], f".from_pretrained({_quote(tokenizer)})"
    lines = [f"tokenizer = {classes[0]}{call}"]
    if model and location.model_class == "SentenceTransformer":
        lines.insert(0, "from sentence_transformers import SentenceTransformer")
        lines.append(f"model = SentenceTransformer({_quote(model)})")
    elif model:
        classes.insert(0, location.model_class)
        lines.append(f"model = {location.model_class}.from_pretrained({_quote(model)})")
    subject = "the tokenizer and its model" if model else "the tokenizer"
    purpose = f" for {join_names(location.corpora, 6)}" if location.corpora else ""
    sentence = f"To load {subject}{purpose}, run this{where}:"
    return sentence, "\n".join([f"from transformers import {', '.join(classes)}", *lines])


def _is_inside(path: str, folder: Path) -> bool:
    is_hub_id = not (Path(path).is_absolute() or path_exists(path))
    return not is_hub_id and Path(path).resolve().is_relative_to(folder.resolve())


def _relative(path: str, folder: Path) -> str:
    return f"./{Path(path).resolve().relative_to(folder.resolve()).as_posix()}".removesuffix(".")


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class Piece(NamedTuple):
    """One token, or several that make whole characters only together."""

    text: str
    tokens: Sequence[str]


def join_split_characters(tokens: Sequence[str]) -> Iterator[Piece]:
    """Yield the tokens as pieces: `<e4><bd>` and `<a0>` become the one piece `你`."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    start, content = 0, b""
    for index, token in enumerate(tokens):
        token_bytes = _to_bytes(token.removeprefix("##") if index > start else token)
        if index > start and not _CONTINUATION.match(token_bytes):  # The character is cut short.
            yield Piece(readable_bytes(content), tokens[start:index])
            start, content, token_bytes = index, b"", _to_bytes(token)
        decoder.decode(token_bytes)
        content += token_bytes
        is_inside_character = bool(decoder.getstate()[0])
        if not is_inside_character or index == len(tokens) - 1:
            yield Piece(readable_bytes(content), tokens[start : index + 1])
            start, content = index + 1, b""


def token_lines(tokens: Sequence[str]) -> list[list[Piece]]:
    """Return the pieces line by line. A line ends with the piece that holds its line break."""
    lines = [list[Piece]()]
    for piece in join_split_characters(tokens):
        lines[-1].append(piece)
        if "\n" in piece.text:
            lines.append([])
    return [line for line in lines if line]


def _to_bytes(token: str) -> bytes:
    def to_character(match: re.Match[str]) -> str:
        return bytes.fromhex(match[1] or match[2]).decode(errors="surrogateescape")

    return _BYTE.sub(to_character, token).encode(errors="surrogateescape")
