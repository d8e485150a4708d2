"""Run a command: parse its flags and `--config`, and turn errors into messages.

It imports little, since `subwordlab --help` needs nothing else.
"""

import argparse
import atexit
import errno
import gc
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from cyclopts import App, CycloptsError, Group, Parameter, UnknownOptionError
from cyclopts.config import Yaml

from pipelines.reporting.text import escape_controls
from tokenizer_training.errors import UserError
from tokenizer_training.options import IS_COMMAND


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
    _tune_process()
    arguments = list(arguments)
    if "--separator" in arguments[:-1]:
        at = arguments.index("--separator")
        if re.match("---|-+$|--? ", arguments[at + 1]):  # Such a line would be taken for a flag.
            arguments[at : at + 2] = ["=".join(arguments[at : at + 2])]
    was_command = IS_COMMAND.set(True)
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
        if error.errno == errno.ENOSPC:  # Each folder that we write names itself before this.
            full = Path(error.filename).parent if error.filename else "The standard output's disk"
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            _fail(f"{full} is full. Free some space there.", 2)
        _fail(f"{error.filename or 'A file'} cannot be read or written: {error.strerror}.", 2)
    finally:
        IS_COMMAND.reset(was_command)


def _tune_process() -> None:
    """Apply the settings that suit a command, but that a library should not impose on a program."""
    # Importing torch makes millions of objects that never die, and each collection walks them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # OpenMP threads spin while they wait, which beside a busy process starves the awaited one.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "300")  # This is GCC's runtime, on Linux.
        os.environ.setdefault("KMP_BLOCKTIME", "0")  # This is LLVM's or Intel's.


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
