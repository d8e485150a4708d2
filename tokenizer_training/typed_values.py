"""Sizes and lists as they are typed."""

import re
from collections.abc import Iterable

from tokenizer_training.errors import UserError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def parse_size(option: str, size: int | str) -> int:
    """`parse_size("--max-bytes", "1.5MB")` is 1,500,000."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg]i?)?b?", str(size).replace("_", "").lower())
    if not match or not (value := round(float(match[1]) * _UNITS[match[2] or ""])):
        raise UserError(f"{option} must be a size such as 500000, 20MB or 1GB, not {size!r}.")
    return value


def comma_separated(values: str | int | Iterable[str | int]) -> tuple[str, ...]:
    """`comma_separated(["a,b", "a"])` is `("a", "b")`."""
    given = [values] if isinstance(values, str | int) else values
    items = (item.strip() for value in given for item in str(value).split(","))
    return tuple(dict.fromkeys(filter(None, items)))
