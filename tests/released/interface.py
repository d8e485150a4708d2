"""This module lists what a program may rely on, one thing per line. Run it to record the list."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

from cyclopts import App

import subwordlab
from pipelines.cli import new_app
from subwordlab.__main__ import COMMANDS, command_module

RECORD = Path(__file__).with_suffix(".txt")


def lines():
    """Return the lines that describe the public interface as it is now."""
    interface = set()
    for name in subwordlab.__all__:
        public = getattr(subwordlab, name)
        interface |= {*_argument_lines(name, public)} if name != "UserError" else {name}
        if inspect.isfunction(public) and name != "read":
            return_type = public.__annotations__["return"]
            interface |= {f"{name} returns {_type_name(return_type)}", *_field_lines(return_type)}
    for name in COMMANDS:
        interface |= {*_flag_lines(name, import_module(command_module(name)).main)}
    return interface


def _argument_lines(name, public):
    parameters = inspect.signature(public).parameters.values()
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    yield f"{name} requires ({', '.join(required)})"
    for index, parameter in enumerate(parameters):
        place = f" in place {index}" if parameter.kind < parameter.KEYWORD_ONLY else ""
        yield f"{name} takes {parameter.name}{place}"


def _field_lines(annotation):
    for type_argument in get_args(annotation):
        yield from _field_lines(type_argument)
    if dataclasses.is_dataclass(annotation):
        for field in dataclasses.fields(annotation):
            field_type = get_type_hints(annotation)[field.name]
            yield f"{annotation.__name__}.{field.name}: {_type_name(field_type)}"
            yield from _field_lines(field_type)


def _flag_lines(command, main):
    if isinstance(main, App):
        for subcommand in (name for name in main if not name.startswith("-")):
            yield from _flag_lines(f"{command} {subcommand}", main[subcommand].default_command)
        return
    app = new_app(command)
    app.default(main)
    for argument in app.assemble_argument_collection():
        for flag in (name for name in argument.names if name != "*"):
            yield f"subwordlab {command} {flag}"


def _type_name(annotation):
    return re.sub(
        r"[\w.]+\.", "", annotation.__name__ if isinstance(annotation, type) else str(annotation)
    )


if __name__ == "__main__":
    recorded = RECORD.read_text().splitlines() if RECORD.exists() else []
    RECORD.write_text("\n".join(sorted({*recorded, *lines()})) + "\n")
