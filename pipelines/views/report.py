"""A result as one HTML file that needs no network."""

import os
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipelines.results.comparison import CompareResult
from pipelines.results.corpora import StatsResult
from pipelines.results.runs import RunResult
from pipelines.views import text
from tokenizer_training.errors import UserError
from tokenizer_training.store.folders import write_file
from tokenizer_training.wording import byte_size, counted

_TEMPLATES = {RunResult: "run.html", CompareResult: "compare.html", StatsResult: "stats.html"}
_MARK = b'<meta name="generator" content="subwordlab">'


def check_report_path(path: Path, *, overwrite: bool = False) -> None:
    """Before the work, so that none is wasted, and so that a slip of the hand costs no file."""
    if path.is_dir():
        raise UserError(
            f"{path} is a folder. Give --report a file, such as {path / 'report.html'}."
        )
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            if _MARK not in file.read(500):
                raise UserError(
                    f"{path} exists, and is not a report. Choose another --report, or add "
                    "--overwrite."
                )


def write_report(
    result: RunResult | CompareResult | StatsResult, path: str | os.PathLike[str]
) -> None:
    """Write the report of a `run`, `compare` or `stats` result."""
    from pipelines.views import charts  # Matplotlib takes a second to import.

    pages = Environment(
        loader=PackageLoader("pipelines.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        text.beside_compressor,
        text.duration,
        text.harmless,
        text.visible,
        text.figure,
        text.percent,
        text.script_shares,
        text.split_name,
        byte_size,
        counted,
    )
    pages.filters |= {function.__name__: function for function in filters}
    page = pages.get_template(_TEMPLATES[type(result)]).render(result=result, charts=charts)
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    write_file(file, page.encode(errors="backslashreplace"))
