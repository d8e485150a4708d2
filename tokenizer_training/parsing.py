"""Parse what users type: paths, labels, sizes and comma-separated lists."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

from tokenizer_training.errors import UserError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def path_exists(argument: str) -> bool:
    """Return whether the path exists. Unlike `Path.exists`, this never raises."""
    return os.path.exists(os.path.expanduser(argument))  # noqa: PTH110, PTH111


def missing_path_error(argument: str, otherwise: str = "") -> UserError:
    """Return the error for a missing path. It suggests a similar name, or else `otherwise`."""
    path = Path(argument)
    neighbours = [p.name for p in path.parent.iterdir()] if os.path.isdir(path.parent) else []  # noqa: PTH112
    close = get_close_matches(path.name, neighbours, n=1, cutoff=0.75)
    remedy = f"Did you mean {path.parent / close[0]}?" if close else otherwise or "Check the path."
    return UserError(f"{argument}: no such file or folder. {remedy}")


def parse_label(argument: str) -> tuple[str | None, str]:
    """Split `LABEL=REST`, unless the argument is an existing path or lies in an existing folder."""
    label, sign, rest = argument.partition("=")
    in_existing_folder = "/" in rest and path_exists(str(Path(argument).parent))
    if not (sign and label and rest) or "/" in label or path_exists(argument) or in_existing_folder:
        return None, argument
    return label, rest


def unique_names(names: Sequence[str], longer: Sequence[str]) -> list[str]:
    """Replace clashing names by their `longer` forms, and number any that still clash."""
    clashes = Counter(names)
    chosen = [long if clashes[name] > 1 else name for name, long in zip(names, longer, strict=True)]
    return [
        f"{name} ({earlier + 1})" if (earlier := chosen[:i].count(name)) else name
        for i, name in enumerate(chosen)
    ]


def parse_size(option: str, size: int | str) -> int:
    """Return a size in bytes: `parse_size("--max-bytes", "1.5MB")` is 1,500,000."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]i?)?b?", str(size).replace("_", "").lower())
    if not match or not (value := round(float(match[1]) * _UNITS[match[2] or ""])):
        raise UserError(f"{option} must be a size such as 500000, 20MB or 1GB, not {size!r}.")
    return value


def split_commas(values: str | int | Iterable[str | int]) -> tuple[str, ...]:
    """Return the distinct items in order: `split_commas(["a,b", "a"])` is `("a", "b")`."""
    lists = [values] if isinstance(values, str | int) else values
    items = (item.strip() for value in lists for item in str(value).split(","))
    return tuple(dict.fromkeys(filter(None, items)))
