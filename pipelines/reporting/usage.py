"""This module writes the lines of Python that load a result's tokenizer and model."""

import json
from pathlib import Path
from typing import NamedTuple

from pipelines.reporting.results import Location
from tokenizer_training.parsing import path_exists


class Snippet(NamedTuple):
    """A `Snippet` is a sentence that says where something is, and the code that loads it."""

    sentence: str
    code: str


def loading_snippet(location: Location, report_folder: Path | None) -> Snippet:
    """Return the code that loads a location, for a report in that folder or else a notebook."""
    tokenizer, model, where = location.tokenizer, location.model, ""
    # A run's report may be published, so it does not say where on this machine the run is.
    if report_folder and all(
        _is_inside(path, report_folder) for path in (tokenizer, model) if path
    ):
        tokenizer = _relative(tokenizer, report_folder)
        model = model and _relative(model, report_folder)
        where = ", in the folder of this report"
    if tokenizer.endswith(".json"):
        classes, call = ["PreTrainedTokenizerFast"], f"(tokenizer_file={_quote(tokenizer)})"
    else:
        classes, call = ["AutoTokenizer"], f".from_pretrained({_quote(tokenizer)})"
    lines = [f"tokenizer = {classes[0]}{call}"]
    if model:
        classes.insert(0, location.model_class)
        lines.append(f"model = {location.model_class}.from_pretrained({_quote(model)})")
    subject = "the tokenizer and its model" if model else "the tokenizer"
    sentence = f"To load {subject}, run this{where}:"
    return Snippet(sentence, "\n".join([f"from transformers import {', '.join(classes)}", *lines]))


def _is_inside(path: str, folder: Path) -> bool:
    is_hub_id = not (Path(path).is_absolute() or path_exists(path))
    return not is_hub_id and Path(path).resolve().is_relative_to(folder.resolve())


def _relative(path: str, folder: Path) -> str:
    return f"./{Path(path).resolve().relative_to(folder.resolve()).as_posix()}".removesuffix(".")


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
