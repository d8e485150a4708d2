"""Make a command of a public function, whose signature and docstring give the flags and help."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args

import docstring_parser
from cyclopts import Group, Parameter

from pipelines.keywords import gather_options, option_groups
from pipelines.outputs import as_json_document
from pipelines.reporting.blocks import print_blocks
from pipelines.reporting.progress import show_progress
from pipelines.reporting.report import check_report_path
from pipelines.reporting.results import report_of
from pipelines.reporting.terminal import print_heading, print_line
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import as_flag
from tokenizer_training.parsing import path_exists

Function = Callable[..., Any]
View = Callable[[Any], None]
Report = Annotated[Path | None, Parameter(help="Also write an HTML report to this file.")]
Reports = Annotated[
    Sequence[Path],
    Parameter(help="Also write a report: FILE.html, FILE.csv or FILE.md. May be repeated."),
]
_OUTPUT = Group("Output", sort_key=99)


def _refuse_unknown_option(_: object, argument: str) -> None:
    if argument.startswith("-") and argument != "-" and not path_exists(argument):
        raise UserError(f"Unknown option: {argument}. --help lists the options.")


# The parameters that take other values, or have another name, on the command line.
_SHARED_FLAGS: dict[str, Any] = {
    "corpora": Annotated[
        str,
        Parameter(
            name="CORPUS",
            allow_leading_hyphen=True,  # for - alone
            validator=_refuse_unknown_option,
            help="A file, folder, glob, - for stdin, hf:ORG/NAME[:CONFIG[:SPLIT]], "
            "builtin:python-docs or builtin:python-code. LABEL=CORPUS gives it a name.",
        ),
    ],
    "tokenizers": Annotated[
        list[str],
        Parameter(
            name=["--tokenizer", "-t"],
            help="A tokenizer.json, a SentencePiece .model, a .tiktoken file, a vocab.json with "
            "its merges.txt, a vocab.txt, a folder with one of those, a folder of such folders, a "
            "Hub id, bytes, tiktoken:NAME or spacy:LANG. LABEL=TOKENIZER gives it a name. May be "
            "repeated.",
        ),
    ],
    "baselines": Annotated[list[str], Parameter(name="--baseline")],
    "preset": list[str] | None,
    "mix": Annotated[
        list[str] | None,
        Parameter(
            allow_leading_hyphen=True,  # so that a negative share gets a message of ours
            help="Each CORPUS's share of the training bytes, in order, such as 60,30,10. A corpus "
            "is sampled or repeated to fill its share.",
        ),
    ],
    "overwrite": Annotated[
        bool, Parameter(help="Write over existing files of the same name, even if they are yours.")
    ],
    "json": Annotated[
        bool, Parameter(help="Print one JSON document, and nothing else.", group=_OUTPUT)
    ],
    "config": Annotated[
        Path | None,
        Parameter(help="A YAML file that can set any option. Flags override it.", group=_OUTPUT),
    ],
}


def print_result(result: Any) -> None:
    """Print the blocks that describe a result."""
    print_blocks(report_of(result).describe(result))


@dataclass
class Call:
    """A call of a public function, with the arguments and flags that were typed."""

    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    overwrite: bool
    json: bool
    typed: dict[str, Any]
    """The flags that were given, by their names in Python."""

    def arguments(self, omit: Collection[str]) -> list[str]:
        """Return the command line that repeats this call, apart from the flags in `omit`."""
        words = [*map(str, self.args)]
        for name, value in self.typed.items():
            for item in value if isinstance(value, list | tuple) else [value]:
                if name not in omit and item is not None and item is not False:
                    flag, text = as_flag(name), [] if item is True else [str(item)]
                    words += [f"{flag}={item}"] if str(item).startswith("-") else [flag, *text]
        return words

    def run(self, view: View = print_result, *reports: Path | None) -> Any:
        """Make the call, write its reports, print its result, and return that."""
        paths = [path for path in reports if path]
        result = self.result(paths)
        self.print(result, view, paths)
        return result

    def result(self, reports: Sequence[Path] = (), *, with_bar: bool = True) -> Any:
        """Make the call and write its reports, whose paths are checked before any work."""
        for path in reports:
            check_report_path(path, overwrite=self.overwrite)
        with show_progress(with_bar=with_bar) as progress:
            shared = {"overwrite": self.overwrite, "progress": progress}
            taken = shared.keys() & inspect.signature(self.function).parameters
            result = self.function(*self.args, **self.kwargs, **{n: shared[n] for n in taken})
        for path in reports:
            report_of(result).write(result, path)
        return result

    def print(self, result: Any, view: View = print_result, reports: Sequence[Path] = ()) -> None:
        """Print the result as JSON, or else through its view, followed by the reports' paths."""
        if self.json:
            print(json.dumps(as_json_document(result), indent=2))
            return
        view(result)
        if reports:
            print_heading("Report")
        for path in reports:
            print_line(str(path), wrap=False)


def command(function: Function, omit: Collection[str] = ()) -> Callable[[Function], Function]:
    """Give `main(call, ...)` a flag for each parameter of `function`, apart from those in `omit`.

    Its own parameters become flags too, and replace any of the same name.
    """

    def decorate(main: Function) -> Function:
        own = {flag.name: flag for flag in _flags(main, omit=["call"])}
        flags = {flag.name: flag for flag in _flags(function, omit)} | own
        for name in ("json", "config", *(["overwrite"] if "report" in own else [])):
            default = None if name == "config" else False
            flags[name] = _keyword(name, default, _SHARED_FLAGS[name])

        def parsed(*args: Any, **kwargs: Any) -> None:
            kwargs.pop("config", None)  # The app has read it.
            overwrite, as_json = kwargs.pop("overwrite", False), kwargs.pop("json", False)
            extras = {name: kwargs.pop(name) for name in own.keys() & kwargs}
            gather_options(extras, option_groups(main))
            typed = {**kwargs}
            gather_options(kwargs, option_groups(function))
            main(Call(function, args, kwargs, overwrite, as_json, typed), **extras)

        parsed.__doc__ = (inspect.getdoc(main) or "").partition("\nArgs:")[0]
        parsed.__annotations__ = {name: flag.annotation for name, flag in flags.items()}
        vars(parsed)["__signature__"] = inspect.Signature([*flags.values()])
        return parsed

    return decorate


def _flags(function: Function, omit: Collection[str]) -> Iterator[inspect.Parameter]:
    """Yield the function's parameters as Cyclopts should see them, and then its options' fields."""
    parameters, groups = inspect.signature(function).parameters, option_groups(function)
    helps = _helps(docstring_parser.parse(function.__doc__ or ""), parameters)
    grouped = {field.name for options_class in groups.values() for field in fields(options_class)}
    for name, parameter in parameters.items():
        if name in (*omit, *groups, *grouped, "progress"):
            continue
        text, default = helps.get(name), parameter.default
        if text and default != "" and type(default) in (int, str) and "default" not in text.lower():
            text += f" Default: {default}."
        annotation = _SHARED_FLAGS.get(name) or _flag_type(parameter)
        if text and name not in ("corpora", "tokenizers", "mix", "overwrite"):
            alias = "-t" if name == "tokenizer" else None
            annotation = Annotated[annotation, Parameter(help=text, alias=alias)]
        is_positional = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        kind = parameter.POSITIONAL_ONLY if is_positional else parameter.kind
        # Cyclopts checks a default against the flag's type, though only typed flags are passed on.
        default = None if name == "preset" else default
        yield parameter.replace(kind=kind, annotation=annotation, default=default)

    is_public = hasattr(function, "__wrapped__")  # It lists the fields that apply to it.
    for order, options_class in enumerate(groups.values(), start=2 if is_public else 50):
        group = Group(options_class.heading, sort_key=order)
        helps = _helps(docstring_parser.parse_from_object(options_class), parameters)
        for field in fields(options_class):
            if field.name in parameters or not is_public:
                described = Parameter(help=helps[field.name], group=group)
                yield _keyword(field.name, field.default, Annotated[field.type, described])


def _flag_type(parameter: inspect.Parameter) -> Any:
    """Keep numbers, switches and paths. Of anything else, the command line has only text."""
    annotation = parameter.annotation
    members = {*get_args(annotation)} or {annotation}
    if hasattr(annotation, "__metadata__") or members <= {bool, int, float, Path, NoneType}:
        return annotation
    if parameter.default == ():
        return list[str]
    text = Path if parameter.name == "out" else str
    return text | None if parameter.default is None else text


def _helps(docstring: docstring_parser.Docstring, names: Collection[str]) -> dict[str, str]:
    """Return each parameter's description, in which the others go by their flags."""

    def as_typed(match: re.Match[str]) -> str:
        return as_flag(match[1]) if match[1] in names else match[0]

    return {
        parameter.arg_name: re.sub(r"`(\w+)`", as_typed, parameter.description or "")
        for parameter in docstring.params
    }


def _keyword(name: str, default: object, annotation: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)
