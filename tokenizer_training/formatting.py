"""Format numbers, lists and option names for messages."""

from collections.abc import Iterable, Sequence


def pluralize(number: int, noun: str) -> str:
    """Return the number with its noun: `pluralize(1200, "file")` is "1,200 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_bytes(size: float) -> str:
    """Return a size in a convenient unit: `format_bytes(1_115_394)` is "1.1 MB"."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f}".removesuffix(".0") + f" {unit}"
    return pluralize(int(size), "byte")


def abbreviate(number: float) -> str:
    """Return a number to three digits: `abbreviate(38_597_376)` is "38.6M"."""
    for unit, scale in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * scale:
            return f"{number / scale:.3g}{unit}"
    return f"{number:.0f}"


def join_all(names: Sequence[str], conjunction: str) -> str:
    """List every name: `join_all("abc", "or")` is "a, b or c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def join_names(names: Iterable[str], max_names: int = 3) -> str:
    """List up to `max_names` names: `join_names("abcde")` is "a, b, c and 2 more"."""
    items = list(names)
    if len(items) > max_names:
        return f"{', '.join(items[:max_names])} and {len(items) - max_names:,} more"
    return join_all(items, "and")


def as_flag(name: str) -> str:
    """Return an argument's command-line flag: `as_flag("top_k")` is "--top-k"."""
    return f"--{name.replace('_', '-')}"
