"""A result as one file: an HTML page that needs no network, or CSV, or Markdown."""

import base64
import hashlib
import os
from importlib.resources import files
from pathlib import Path
from typing import TypeAlias

from markupsafe import Markup

from pipelines.results.comparison import CompareResult
from pipelines.results.corpora import StatsResult
from pipelines.results.ranking import RankResult
from pipelines.results.runs import RunResult
from pipelines.views import exports
from pipelines.views.pages import templates
from pipelines.writing.text import REPORT_MARK
from tokenizer_training.errors import UserError
from tokenizer_training.store.folders import write_file

Reported: TypeAlias = RunResult | CompareResult | RankResult | StatsResult

_TEMPLATES = {
    RunResult: "run.html",
    CompareResult: "compare.html",
    RankResult: "rank.html",
    StatsResult: "stats.html",
}
_EXPORTS = {".csv": exports.as_csv, ".md": exports.as_markdown}
# By one of these a report is known as ours, which may be replaced.
_MARKS = (
    REPORT_MARK,
    exports.MARKDOWN_MARK,
    "tokenizer,domain,split,vocab_size,lossy,",
    "tokenizer,vocab_size,bits_per_byte,bits_per_byte_low,",
)


def check_report_path(path: Path, *, overwrite: bool = False) -> None:
    """Before the work, so that none is wasted, and so that a slip of the hand costs no file."""
    if path.is_dir():
        raise UserError(
            f"{path} is a folder. Give --report a file, such as {path / 'report.html'}."
        )
    _require_known_kind(path)
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            start = file.read(500)
            if not any(mark.encode() in start for mark in _MARKS):
                raise UserError(
                    f"{path} exists, and is not a report. Choose another --report, or add "
                    "--overwrite."
                )


def write_report(result: Reported, path: str | os.PathLike[str]) -> None:
    """Write a result as HTML. One of `compare` or `rank` may go to a `.csv` or `.md` instead."""
    file = Path(path).expanduser()
    _require_known_kind(file)
    if not (export := _EXPORTS.get(file.suffix.lower())):
        content = _page(result)
    elif isinstance(result, CompareResult | RankResult):
        content = export(result)
    else:
        raise UserError(f"Only compare and rank have a {file.suffix} report. Give an .html file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, content.encode(errors="backslashreplace"))


def _require_known_kind(path: Path) -> None:
    if path.suffix.lower() not in ("", ".html", ".htm", *_EXPORTS):
        raise UserError(
            f"--report {path} must end in .html, .csv or .md. For JSON, use --json instead."
        )


def _page(result: Reported) -> str:
    from pipelines.views import charts  # Matplotlib takes a second to import.

    script = (files("pipelines.views") / "templates/sorting.js").read_text("utf-8")
    page = templates().get_template(_TEMPLATES[type(result)], globals={"charts": charts})
    return page.render(
        result=result,
        script=Markup(script),
        # The page lets this one script run, and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
