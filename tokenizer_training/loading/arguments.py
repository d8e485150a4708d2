"""The kinds of TOKENIZER argument."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading import baselines, hugging_face
from tokenizer_training.loading.base import BaseTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import missing_path_error, parse_label, path_exists, unique_names
from tokenizer_training.training.saving import TOKENIZER_FILE

PathOrId: TypeAlias = str | os.PathLike[str]
TokenizersLike: TypeAlias = PathOrId | Sequence[PathOrId] | Mapping[str, PathOrId]
"""An argument as on the command line, several of them, or several by their labels."""

_BY_PREFIX = {"tiktoken": baselines.load_tiktoken, "spacy": baselines.load_spacy}
_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")


def load_tokenizers(arguments: TokenizersLike) -> list[BaseTokenizer]:
    labelled: list[tuple[str | None, PathOrId]]
    if isinstance(arguments, Mapping):
        labelled = list(arguments.items())
    else:
        given = [arguments] if isinstance(arguments, str | os.PathLike) else arguments
        labelled = [parse_label(one) if isinstance(one, str) else (None, one) for one in given]
    if not labelled:
        raise UserError("Give at least one tokenizer with -t.")
    loaded = [pair for label, one in labelled for pair in _load(label, os.fspath(one))]
    names = unique_names(
        [tokenizer.name for tokenizer, _ in loaded], [longer for _, longer in loaded]
    )
    for (tokenizer, _), name in zip(loaded, names, strict=True):
        tokenizer.name = name
    return [tokenizer for tokenizer, _ in loaded]


def load_hf_tokenizer(argument: PathOrId) -> HFTokenizer:
    """Exactly one tokenizer, of a kind that can be saved beside a model."""
    if os.fspath(argument).partition(":")[0] in _BY_PREFIX and not path_exists(os.fspath(argument)):
        raise UserError(f"{argument} is for show and compare only. Give a folder or a Hub id.")
    tokenizers = load_tokenizers(argument)
    if len(tokenizers) > 1:
        names = join_names(tokenizer.name for tokenizer in tokenizers)
        raise UserError(f"{argument} holds several tokenizers ({names}). Give the folder of one.")
    if not isinstance(tokenizers[0], HFTokenizer):
        raise UserError(f"{argument} is for show and compare only. Give a folder or a Hub id.")
    return tokenizers[0]


def require_hub_id(argument: str) -> None:
    """Of an argument that is no existing path: refuse it if it was meant to be one."""
    first, slash, _ = argument.partition("/")
    if (
        not _HUB_ID.fullmatch(argument)
        or argument.endswith(".json")
        or (slash and path_exists(first))
    ):
        raise missing_path_error(argument)


def _load(label: str | None, argument: str) -> list[tuple[BaseTokenizer, str]]:
    """Each with a longer name, for when its own is taken."""
    name = label or argument
    if path_exists(argument):
        files = _tokenizer_files(Path(os.path.abspath(os.path.expanduser(argument))), argument)  # noqa: PTH100, PTH111
        found: list[tuple[BaseTokenizer, str]] = []
        for file in files:
            named = file.parent if file.name == TOKENIZER_FILE else file
            own = (
                label if label and len(files) == 1 else "/".join(filter(None, [label, named.name]))
            )
            # Every run calls this folder `tokenizers`, so the run's name tells more.
            above = named.parent.parent if named.parent.name == "tokenizers" else named.parent
            found.append(
                (hugging_face.load_file(own, file), own if label else f"{above.name}/{own}")
            )
        return found
    if argument == "bytes":
        return [(hugging_face.load_bytes(name), name)]
    prefix, colon, rest = argument.partition(":")
    if colon and prefix in _BY_PREFIX:
        return [(_BY_PREFIX[prefix](name, rest), name)]
    require_hub_id(argument)
    try:
        return [(hugging_face.load_from_hub(name, argument), name)]
    except hugging_face.NoTokenizerFileError:
        raise
    except UserError as error:
        raise missing_path_error(argument, f"As a Hub id, {error}") from None


def _tokenizer_files(path: Path, argument: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    for pattern in (TOKENIZER_FILE, f"tokenizers/*/{TOKENIZER_FILE}", f"*/{TOKENIZER_FILE}"):
        if files := [
            file for file in path.glob(pattern) if file.parent == path or file.parent.name[0] != "."
        ]:
            return sorted(
                files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(9), str(file))
            )
    raise UserError(
        f"{argument} holds no {TOKENIZER_FILE}, nor does any folder in it. "
        "Train some with train-tokenizers."
    )
