"""This module has the flags that commands share, and prints their results."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Group, Parameter

from pipelines.app import new_app as new_app
from pipelines.app import run_app as run_app
from pipelines.app import run_as_module as run_as_module
from pipelines.models.presets import SamplingOptions
from pipelines.outputs import as_json_document
from pipelines.reporting.terminal import print_reports
from pipelines.training.options import Budget, ContinueOptions, LaunchOptions, ModelOptions
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.split import HoldoutOptions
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
