"""Silence transformers, and explain its errors. This imports none of its slow modelling code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from safetensors import SafetensorError
from transformers.utils import logging

from tokenizer_training.errors import UserError, explain_hub_errors


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers: the API prints nothing, and has its own error for missing weights."""
    had_progress_bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


@contextmanager
def explain_loading_errors(location: str, kind: str) -> Iterator[None]:
    """Keep transformers quiet, and turn its errors about a model's files into a `UserError`."""
    try:
        with quiet_transformers(), explain_hub_errors(location, "model"):
            yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise UserError(f"{location} cannot be loaded as {kind}: {cause}.") from None


def from_pretrained(class_name: str, folder: str) -> Any:
    """Load a folder with a class of `transformers`, as a user's own code would."""
    with explain_loading_errors(folder, class_name):
        return getattr(transformers, class_name).from_pretrained(folder)
