"""This module loads a TOKENIZER argument: a path, a Hub id, `bytes`, or another library's."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading import baselines, hugging_face
from tokenizer_training.loading.base import BaseTokenizer
from tokenizer_training.loading.files import NoTokenizerFileError, load_file, load_from_hub
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import missing_path_error, parse_label, path_exists, unique_names
from tokenizer_training.training.saving import TOKENIZER_FILE

PathOrId: TypeAlias = str | os.PathLike[str]
TokenizersLike: TypeAlias = PathOrId | Sequence[PathOrId] | Mapping[str, PathOrId]
"""An argument as on the command line, several of them, or several by their labels."""

_BASELINES = {"tiktoken": baselines.load_tiktoken, "spacy": baselines.load_spacy}
_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")


def load_tokenizers(arguments: TokenizersLike) -> list[BaseTokenizer]:
    """Load every tokenizer that the arguments name, and give each a name of its own."""
    labelled: list[tuple[str | None, PathOrId]]
    if isinstance(arguments, Mapping):
        labelled = list(arguments.items())
    else:
        items = [arguments] if isinstance(arguments, str | os.PathLike) else arguments
        labelled = [parse_label(item) if isinstance(item, str) else (None, item) for item in items]
    if not labelled:
        raise UserError("Give at least one tokenizer with -t.")
    loaded = [pair for label, argument in labelled for pair in _load(label, os.fspath(argument))]
    tokenizers, long_names = zip(*loaded, strict=True)
    names = unique_names([tokenizer.name for tokenizer in tokenizers], long_names)
    for tokenizer, name in zip(tokenizers, names, strict=True):
        tokenizer.name = name
    return list(tokenizers)


def load_hf_tokenizer(argument: PathOrId) -> HFTokenizer:
    """Load exactly one tokenizer, of the kind that can be saved beside a model."""
    if os.fspath(argument).partition(":")[0] in _BASELINES and not path_exists(os.fspath(argument)):
        raise UserError(f"{argument} is for show and compare only. Give a folder or a Hub id.")
    tokenizer, *others = load_tokenizers(argument)
    if others:
        names = join_names(candidate.name for candidate in (tokenizer, *others))
        raise UserError(f"{argument} holds several tokenizers ({names}). Give the folder of one.")
    if not isinstance(tokenizer, HFTokenizer):
        raise UserError(f"{argument} is for show and compare only. Give a folder or a Hub id.")
    return tokenizer


def _load(label: str | None, argument: str) -> list[tuple[BaseTokenizer, str]]:
    """Return an argument's tokenizers, each with a longer name in case its own is taken."""
    name = label or argument
    if path_exists(argument):
        files = _tokenizer_files(Path(os.path.abspath(os.path.expanduser(argument))), argument)  # noqa: PTH100, PTH111
        loaded: list[tuple[BaseTokenizer, str]] = []
        for file in files:
            path = file.parent if file.name == TOKENIZER_FILE else file
            name = (
                label if label and len(files) == 1 else "/".join(filter(None, [label, path.name]))
            )
            # Every run calls this folder `tokenizers`, so the run's name tells more.
            parent = path.parent.parent if path.parent.name == "tokenizers" else path.parent
            long_name = name if label else f"{parent.name}/{name}"
            loaded.append((load_file(name, file), long_name))
        return loaded
    if argument == "bytes":
        return [(hugging_face.load_bytes(name), name)]
    library, colon, encoding = argument.partition(":")
    if colon and library in _BASELINES:
        return [(_BASELINES[library](name, encoding), name)]
    owner, slash, _ = argument.partition("/")
    is_mistyped_path = argument.endswith(".json") or (slash and path_exists(owner))
    if is_mistyped_path or not _HUB_ID.fullmatch(argument):
        raise missing_path_error(argument)
    try:
        return [(load_from_hub(name, argument), name)]
    except NoTokenizerFileError:
        raise
    except UserError as error:
        raise missing_path_error(argument, f"As a Hub id, {error}") from None


def _tokenizer_files(path: Path, argument: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    for pattern in (TOKENIZER_FILE, f"tokenizers/*/{TOKENIZER_FILE}", f"*/{TOKENIZER_FILE}"):
        files = [f for f in path.glob(pattern) if f.parent == path or f.parent.name[0] != "."]
        if files:  # Numbers sort by value, so that bpe-512 comes before bpe-1024.
            return sorted(files, key=lambda f: re.sub(r"\d+", lambda m: m[0].zfill(9), str(f)))
    raise UserError(
        f"{argument} holds no {TOKENIZER_FILE}, nor does any folder in it. "
        "Train some with train-tokenizers."
    )
