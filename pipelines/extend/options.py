"""This module checks the options that only `extend` takes, and names what it writes."""

from pipelines.gpt.training.options import Budget
from tokenizer_training.errors import UserError

EXTENDED_KINDS = MODEL_KIND, TOKENIZER_KIND = "extended model", "extended tokenizer"
DEFAULT_MINUTES = 5
_MAX_ADDED = 500_000


def parse_add(add: int | str) -> int | None:
    """Return the number of tokens that `--add` asks for, or None for `auto`."""
    text = str(add).strip().lower()
    if text == "auto":
        return None
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= _MAX_ADDED):
        raise UserError(f"--add takes auto or a whole number from 1 to {_MAX_ADDED}, not {add!r}.")
    return int(text)


def parse_budget(minutes: float | None, steps: int | None, epochs: float | None) -> Budget | None:
    """Return how long to train, or None for `--minutes 0`."""
    if steps is None and epochs is None:
        if minutes is not None and minutes < 0:
            raise UserError(f"--minutes must be 0 or more, not {minutes:g}.")
        return None if minutes == 0 else Budget(minutes=minutes or DEFAULT_MINUTES)
    return Budget(minutes=minutes, steps=steps, epochs=epochs)
