"""List the names that the user docs show, which programs may rely on. Run it to record them."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path
from types import UnionType
from typing import Union, get_args, get_origin, get_type_hints

from cyclopts import App

import subwordlab
from pipelines.app import new_app
from subwordlab.__main__ import COMMANDS, command_module

RECORD, ROOT = Path(__file__).with_suffix(".txt"), Path(__file__).parents[2]


def lines():
    """Return a line for each part of today's interface, with the name by which docs show it."""
    interface = {}
    for name in subwordlab.__all__:
        public = getattr(subwordlab, name)
        interface[name] = name
        if inspect.isfunction(public) or name.endswith(("Options", "Budget")):
            interface |= _argument_lines(name, public)
        if inspect.isfunction(public):
            interface |= _field_lines(f"{name}()", public.__annotations__["return"], True)
    for name in COMMANDS:
        interface |= _flag_lines(name, import_module(command_module(name)).main)
    return interface


def documented_lines():
    """Return the lines whose name appears as code in the user docs."""
    pages = {ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ROOT / "docs/architecture.md"}
    code = [re.findall(r"(?s)```.*?```|`.*?`", page.read_text()) for page in pages]
    shown = {*re.findall(r"[\w-]+", " ".join(map(" ".join, code)))}
    return {line for line, name in lines().items() if name in shown}


def _argument_lines(name, public):
    parameters = inspect.signature(public).parameters.values()
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    yield f"{name} requires ({', '.join(required)})", name
    for index, parameter in enumerate(parameters):
        place = f" in place {index}" if parameter.kind < parameter.KEYWORD_ONLY else ""
        yield f"{name} takes {parameter.name}{place}", parameter.name


def _field_lines(path, annotation, is_root=False):
    """Name each field by its path in the JSON, since the classes on the way are internal."""
    for type_argument in get_args(annotation):
        yield from _field_lines(path, type_argument)
    if dataclasses.is_dataclass(annotation) and (is_root or not hasattr(annotation, "_report")):
        for field in dataclasses.fields(annotation):
            field_type = get_type_hints(annotation)[field.name]
            yield f"{path}.{field.name}: {_json_type(field_type)}", field.name
            yield from _field_lines(f"{path}.{field.name}", field_type)


def _json_type(annotation):
    members = [*map(_json_type, get_args(annotation))]
    if get_origin(annotation) in (Union, UnionType):
        return " | ".join(members)
    if dataclasses.is_dataclass(annotation):
        return annotation.__name__ if hasattr(annotation, "_report") else "object"
    name = getattr(annotation, "__name__", str(annotation))
    return f"{name}[{', '.join(members)}]" if members else name.removesuffix("Type")


def _flag_lines(command, main):
    if isinstance(main, App):
        for subcommand in (name for name in main if not name.startswith("-")):
            yield from _flag_lines(f"{command} {subcommand}", main[subcommand].default_command)
        return
    app = new_app(command)
    app.default(main)
    for argument in app.assemble_argument_collection():
        for flag in (name for name in argument.names if name.startswith("-")):
            yield f"subwordlab {command} {flag}", flag


if __name__ == "__main__":
    recorded = RECORD.read_text().splitlines() if RECORD.exists() else []
    RECORD.write_text("\n".join(sorted({*recorded, *documented_lines()})) + "\n")
