"""Numbers, lists and options as messages spell them."""

from collections.abc import Iterable


def pluralize(number: int, noun: str) -> str:
    """`counted(1200, "file")` is "1,200 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_bytes(size: float) -> str:
    """`byte_size(1_115_394)` is "1.1 MB"."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f}".removesuffix(".0") + f" {unit}"
    return pluralize(int(size), "byte")


def abbreviate(number: float) -> str:
    """`in_short(38_597_376)` is "38.6M"."""
    for unit, scale in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * scale:
            return f"{number / scale:.3g}{unit}"
    return f"{number:.0f}"


def join_names(names: Iterable[str], most: int = 3) -> str:
    """`listed("abcde")` is "a, b, c and 2 more"."""
    items = list(names)
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def as_flag(name: str) -> str:
    """`flag("top_k")` is "--top-k"."""
    return f"--{name.replace('_', '-')}"
