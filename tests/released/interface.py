"""The public interface, a line for each thing that a program may rely on. Run this to record it."""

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
    found = set()
    for name in subwordlab.__all__:
        public = getattr(subwordlab, name)
        found |= {*_arguments(name, public)} if name != "UserError" else {name}
        if inspect.isfunction(public) and name != "read":
            kind = public.__annotations__["return"]
            found |= {f"{name} returns {_short(kind)}", *_fields(kind)}
    for name in COMMANDS:
        found |= {*_flags(name, import_module(command_module(name)).main)}
    return found


def _arguments(name, public):
    parameters = inspect.signature(public).parameters.values()
    required = [one.name for one in parameters if one.default is one.empty]
    yield f"{name} requires ({', '.join(required)})"
    for place, one in enumerate(parameters):
        yield f"{name} takes {one.name}" + f" in place {place}" * (one.kind < one.KEYWORD_ONLY)


def _fields(kind):
    for inner in get_args(kind):
        yield from _fields(inner)
    if dataclasses.is_dataclass(kind):
        for name, own in get_type_hints(kind).items():
            yield f"{kind.__name__}.{name}: {_short(own)}"
            yield from _fields(own)


def _flags(command, main):
    if isinstance(main, App):
        for step in (name for name in main if not name.startswith("-")):
            yield from _flags(f"{command} {step}", main[step].default_command)
        return
    app = new_app(command)
    app.default(main)
    for argument in app.assemble_argument_collection():
        for flag in (name for name in argument.names if name != "*"):
            yield f"subwordlab {command} {flag}"


def _short(kind):
    return re.sub(r"[\w.]+\.", "", kind.__name__ if isinstance(kind, type) else str(kind))


if __name__ == "__main__":
    earlier = RECORD.read_text().splitlines() if RECORD.exists() else []
    RECORD.write_text("\n".join(sorted({*earlier, *lines()})) + "\n")
