"""This module has what every command shares: flags, `--config`, `--json` and error handling."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

from cyclopts import App, CycloptsError, Group, Parameter, UnknownOptionError
from cyclopts.config import Yaml

from pipelines.gpt.decoding.presets import SamplingOptions
from pipelines.gpt.training.options import Budget, ContinueOptions, LaunchOptions, ModelOptions
from pipelines.outputs import as_json_document
from pipelines.reporting.terminal import print_reports
from pipelines.reporting.text import escape_controls
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.parsing import path_exists
from tokenizer_training.training.options import TokenizerOptions

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """These flags of every command choose its output format and its configuration file."""

    json: bool = False
    """Print one JSON document, and nothing else."""
    config: Path | None = None
    """A YAML file that can set any option. Flags override it."""

    def print(self, result: T, view: Callable[[T], None], reports: Sequence[Path] = ()) -> None:
        """Print the result as JSON, or else through its view, followed by the reports' paths."""
        if self.json:
            print(json.dumps(as_json_document(result), indent=2))
        else:
            view(result)
            print_reports(reports)


def option_group(title: str, order: int) -> Parameter:
    """Turn the fields of a dataclass into flags, under one heading of `--help`."""
    return Parameter(name="*", group=Group(title, sort_key=order))


def _refuse_unknown_option(_: object, argument: str) -> None:
    if argument.startswith("-") and argument != "-" and not path_exists(argument):
        raise UserError(f"Unknown option: {argument}. --help lists the options.")


CorpusArgument = Annotated[
    str,
    Parameter(
        name="CORPUS",
        allow_leading_hyphen=True,  # for - alone
        validator=_refuse_unknown_option,
        help="A file, folder, glob, - for stdin, hf:ORG/NAME[:CONFIG[:SPLIT]], builtin:python-docs "
        "or builtin:python-code. LABEL=CORPUS gives it a name.",
    ),
]
Tokenizers = Annotated[
    list[str],
    Parameter(
        name=["--tokenizer", "-t"],
        help="A tokenizer.json, a SentencePiece .model, a .tiktoken file, a vocab.json with its "
        "merges.txt, a vocab.txt, a folder with one of those, a folder of such folders, a Hub id, "
        "bytes, tiktoken:NAME or spacy:LANG. LABEL=TOKENIZER gives it a name. May be repeated.",
    ),
]
TokenizerOrModel = Annotated[
    str,
    Parameter(
        name="TOKENIZER_OR_MODEL",
        help="A tokenizer's folder or file, a model's or a run's folder, or a Hub id.",
    ),
]
ModelArgument = Annotated[str, Parameter(help="A model's folder, a run's folder, or a Hub id.")]
Mix = Annotated[
    list[str] | None,
    Parameter(
        allow_leading_hyphen=True,  # so that a negative share gets a message of ours
        help="Each CORPUS's share of the training bytes, in order, such as 60,30,10. A corpus is "
        "sampled or repeated to fill its share.",
    ),
]
Seed = Annotated[int, Parameter(help="The random seed.")]
Overwrite = Annotated[
    bool, Parameter(help="Write over existing files of the same name, even if they are yours.")
]
Report = Annotated[Path | None, Parameter(help="Also write an HTML report to this file.")]
Reports = Annotated[
    list[Path] | None,
    Parameter(help="Also write a report: FILE.html, FILE.csv or FILE.md. May be repeated."),
]
SamplingFlags = Annotated[SamplingOptions | None, option_group("Sampling", 2)]
ReadFlags = Annotated[ReadOptions | None, option_group("Reading the corpus", 6)]
HoldoutFlags = Annotated[HoldoutOptions | None, option_group("Held-out text", 7)]
TokenizerFlags = Annotated[TokenizerOptions | None, option_group("Tokenizers", 4)]
BudgetFlags = Annotated[Budget | None, option_group("Budget", 2)]
ModelFlags = Annotated[ModelOptions | None, option_group("Model", 3)]
ContinueFlags = Annotated[ContinueOptions | None, option_group("Continuing a trained model", 4)]
LaunchFlags = Annotated[LaunchOptions | None, option_group("Processes and tracking", 5)]
OutputFlags = Annotated[OutputOptions, option_group("Output", 9)]
DEFAULT_OUTPUT = OutputOptions()


def new_app(name: str, summary: str | None = None) -> App:
    """Return a Cyclopts app with the project's parsing and help settings."""
    return App(
        name=name,
        help=summary,
        version=lambda: version("subwordlab"),
        help_format="markdown",
        # Add no --no-x or --empty-x flags, and never parse text that begins with [ as JSON.
        default_parameter=Parameter(
            negative=(), json_list=False, json_dict=False, show_default=False
        ),
        group_arguments=Group("Arguments", sort_key=0),
        group_parameters=Group("Options", sort_key=1),
    )


def run_as_module(main: Callable[..., None]) -> None:
    """Run a command's `main` for `python -m pipelines.NAME`."""
    module = getattr(sys.modules["__main__"].__spec__, "name", "pipelines")
    app = new_app(f"python -m {module.removesuffix('.__main__')}")
    app.default(main)
    run_app(app, sys.argv[1:])


def run_app(app: App, arguments: Sequence[str]) -> None:
    """Run a command. If the user can fix its error, exit with a message and no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    arguments = list(arguments)
    if "--separator" in arguments[:-1]:
        at = arguments.index("--separator")
        if re.match("---|-+$|--? ", arguments[at + 1]):  # Such a line would be taken for a flag.
            arguments[at : at + 2] = ["=".join(arguments[at : at + 2])]
    try:
        app.config = _load_config(arguments)
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except UnknownOptionError as error:
        takes_text = arguments[:1] in (["show"], ["generate"], ["explain"])
        hint = " Text that begins with a hyphen goes last, after --." if takes_text else ""
        _fail(f"{error}{hint}", 2)
    except (UserError, CycloptsError) as error:
        _fail(str(error), 2)
    except KeyboardInterrupt:
        _fail("Interrupted. The same command resumes from what was last saved.", 130)
    except BrokenPipeError:
        # As in `read ... | head`. Python flushes once more on exit, so give that somewhere to go.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.strerror is None:
            raise
        _fail(f"{error.filename or 'A file'} cannot be read or written: {error.strerror}.", 2)


def _load_config(arguments: Sequence[str]) -> list[Any]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?")
    path = parser.parse_known_args(arguments)[0].config
    if path is None:
        return []
    if not Path(path).is_file():
        raise UserError(f"--config {path}: no such file.")
    return [Yaml(path, use_commands_as_keys=False, encoding="utf-8-sig")]


def _fail(message: str, status: int) -> NoReturn:
    print(escape_controls(f"Error: {message}" if status == 2 else message), file=sys.stderr)
    sys.exit(status)
