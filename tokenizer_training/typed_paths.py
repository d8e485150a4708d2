"""Paths and `LABEL=ARGUMENT` as they are typed, for corpora and tokenizers alike."""

import os
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from tokenizer_training.errors import UserError


def exists(argument: str) -> bool:
    """Unlike `Path.exists`, never raises, whatever was typed."""
    return os.path.exists(os.path.expanduser(argument))  # noqa: PTH110, PTH111


def missing_path(argument: str, otherwise: str = "") -> UserError:
    path = Path(argument)
    neighbours = [p.name for p in path.parent.iterdir()] if os.path.isdir(path.parent) else []  # noqa: PTH112
    close = get_close_matches(path.name, neighbours, n=1, cutoff=0.75)
    remedy = f"Did you mean {path.parent / close[0]}?" if close else otherwise or "Check the path."
    return UserError(f"{argument}: no such file or folder. {remedy}")


def split_label(argument: str) -> tuple[str | None, str]:
    """An existing path means itself, and so does a mistyped one in an existing folder."""
    label, sign, rest = argument.partition("=")
    in_existing_folder = "/" in rest and exists(str(Path(argument).parent))
    if not (sign and label and rest) or "/" in label or exists(argument) or in_existing_folder:
        return None, argument
    return label, rest


def made_unique(names: Sequence[str], longer: Sequence[str]) -> list[str]:
    """Names that clash give way to their longer forms, and are numbered if those clash too."""
    clashes = Counter(names)
    chosen = [long if clashes[name] > 1 else name for name, long in zip(names, longer, strict=True)]
    return [
        f"{name} ({earlier + 1})" if (earlier := chosen[:i].count(name)) else name
        for i, name in enumerate(chosen)
    ]
