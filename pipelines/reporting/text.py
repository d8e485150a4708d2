"""Format corpus text and numbers for a terminal or a page."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import regex
from markupsafe import Markup

from tokenizer_training.formatting import join_all, join_names

if TYPE_CHECKING:  # These would make `--help` wait for NumPy and Arrow.
    from tokenizer_training.analysis.compressors import Compressed
    from tokenizer_training.analysis.standings import SizeGroup

# Control characters could drive a terminal, and direction marks could reorder what is around them.
CONTROL_CHARACTERS = regex.compile(
    r"[[\p{Cc}\p{Cs}\u2028\u2029\u202a-\u202e\u2066-\u2069]--[\n\t]]", regex.V1
)
_WHITE_SPACE = str.maketrans({" ": "·", "\n": "↵", "\t": "→"})
_OTHER_INVISIBLE = regex.compile(r"[\p{Z}\p{Cf}]")
_EIGHTHS = " ▏▎▍▌▋▊▉"


def escape_controls(text: str) -> str:
    """Spell out control characters, so that an escape becomes the four characters `\\x1b`."""
    return CONTROL_CHARACTERS.sub(_escape_match, text)


def show_whitespace(token: str) -> str:
    """Make a token's whitespace visible: a space is `·`, a newline `↵` and a tab `→`."""
    return _OTHER_INVISIBLE.sub(_escape_match, escape_controls(token).translate(_WHITE_SPACE))


def _escape_match(match: regex.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def on_one_line(text: str) -> str:
    """Escape control characters, and show each newline as `↵`."""
    return escape_controls(text).replace("\n", "↵")


def mark_code(sentence: str) -> Markup:
    """Escape one of our sentences for a page, and set what stands in backticks as code."""
    escaped = Markup.escape(escape_controls(sentence))
    return Markup(regex.sub(r"`([^`]+)`", r"<code>\1</code>", str(escaped)))


def format_number(value: float | None, digits: int = 0) -> str:
    """Format a number with thousands separators, or None as a dash."""
    return "–" if value is None else f"{value:,.{digits}f}"


def two_decimals(value: float) -> str:
    """Format a number to two decimal places."""
    return format_number(value, 2)


def three_decimals(value: float) -> str:
    """Format a number to three decimal places."""
    return format_number(value, 3)


def format_percent(share: float | None) -> str:
    """Format a share without ever rounding it to 0% or 100%, since one lost text matters."""
    if share is None or share in (0, 1):
        return "–" if share is None else f"{share:.0%}"
    return "<0.1%" if share < 0.001 else f"{min(share, 0.999) if share < 1 else share:.1%}"


def format_duration(seconds: float) -> str:
    """Format seconds in a suitable unit: 200 becomes `3.3 minutes`."""
    for unit, scale in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.1f} {unit}"
    return f"{max(1, seconds):.0f} s"


def format_bar(eighths: int) -> str:
    """Draw a horizontal bar, whose length is given in eighths of a character."""
    whole, rest = divmod(eighths, 8)
    return ("█" * whole + _EIGHTHS[rest]).rstrip()


def describe_compressor(bits_per_byte: float, compressor: "Compressed") -> str:
    """Say how a model's bits per byte compare with a compressor's on the same text."""
    if compressor.bytes < 2000 or not compressor.is_sound:  # Its figure would be noise.
        return "That is too little text to compare with a compressor."
    gain = 1 - bits_per_byte / compressor.bits_per_byte
    verdict = f"the model needs {gain:.0%} less" if gain >= 0.005 else "the model does no better"
    return f"{compressor.name} needs {compressor.bits_per_byte:.3f} on the same text, so {verdict}."


def split_label(split: str) -> str:
    """Name a split's text for use in a sentence, as in `validation text`."""
    return {"all": "text", "train": "training text"}.get(split, f"{split} text")


def fold_notes(notes: Iterable[tuple[str, str]]) -> list[str]:
    """Given pairs of a name and a note, merge the notes that differ only in their leading name."""
    names_by_rest: dict[str, list[str]] = {}
    for name, note in notes:
        rest = note.removeprefix(name)
        names_by_rest.setdefault(rest, []).extend([name] if rest != note else [])
    return [
        ("Each of " if names[1:] and rest.startswith(" ") else "") + join_all(names, "and") + rest
        for rest, names in names_by_rest.items()
    ]


def describe_size_groups(groups: Sequence["SizeGroup"]) -> list[str]:
    """Return a sentence that names the leaders of each size that has several tokenizers."""
    return [
        f"At {group.format_sizes()} tokens, {join_names(group.leaders, 4)} "
        + ("leads." if len(group.leaders) == 1 else "share first place.")
        for group in groups
        if len(group.tokenizers) > 1
    ]
