"""Corpus text and figures made fit to show, in a terminal or on a page."""

import regex

from tokenizer_training.analysis.compressors import Compressed

# Controls could drive a terminal, and direction marks could reorder what is around them.
UNSAFE = regex.compile(r"[[\p{Cc}\p{Cs}\u2028\u2029\u202a-\u202e\u2066-\u2069]--[\n\t]]", regex.V1)
_WHITE_SPACE = str.maketrans({" ": "·", "\n": "↵", "\t": "→"})
_OTHER_INVISIBLE = regex.compile(r"[\p{Z}\p{Cf}]")


def escape_controls(text: str) -> str:
    """`harmless("\\x1b[2J")` is the seven characters `\\x1b[2J`."""
    return UNSAFE.sub(_escaped, text)


def show_whitespace(token: str) -> str:
    """`visible(" a\\n")` is "·a↵"."""
    return _OTHER_INVISIBLE.sub(_escaped, escape_controls(token).translate(_WHITE_SPACE))


def on_one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "↵")


def format_number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def three_decimals(value: float) -> str:
    return format_number(value, 3)


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100%: one text that is lost matters."""
    if share is None or share in (0, 1):
        return "–" if share is None else f"{share:.0%}"
    return "<0.1%" if share < 0.001 else f"{min(share, 0.999) if share < 1 else share:.1%}"


def duration(seconds: float) -> str:
    """`duration(200)` is "3.3 minutes"."""
    for unit, scale in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.1f} {unit}"
    return f"{max(1, seconds):.0f} s"


def describe_compressor(bits_per_byte: float, compressor: Compressed) -> str:
    if compressor.bytes < 2000:  # Its headers and tables would decide the figure.
        return "That is too little text to set beside a compressor."
    gain = 1 - bits_per_byte / compressor.bits_per_byte
    verdict = f"the model needs {gain:.0%} less" if gain >= 0.005 else "the model does no better"
    return f"{compressor.name} needs {compressor.bits_per_byte:.3f} on the same text, so {verdict}."


def split_label(split: str) -> str:
    return {"all": "text", "train": "training text"}.get(split, f"{split} text")


def _escaped(match: regex.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
