"""Load a TOKENIZER argument: a path, a Hub id, a baseline, or a Python object."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, cast

from tokenizers import Tokenizer

from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading import baselines, files, hugging_face
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.copies import TransformersTokenizer, load_object
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.sentencepiece_model import SentencePieceTokenizer
from tokenizer_training.loading.tiktoken_file import TiktokenFile
from tokenizer_training.loading.vocab_files import VOCAB_JSON
from tokenizer_training.parsing import missing_path_error, parse_label, path_exists, unique_names
from tokenizer_training.training.saving import CONFIG_FILE

PathOrId: TypeAlias = str | os.PathLike[str]
TokenizerLike: TypeAlias = PathOrId | Tokenizer | TransformersTokenizer
TokenizersLike: TypeAlias = TokenizerLike | Sequence[TokenizerLike] | Mapping[str, TokenizerLike]
"""An argument as on the command line or an object, several of them, or several by their labels."""

_BASELINES = {"tiktoken": baselines.load_tiktoken, "spacy": baselines.load_spacy}
_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")
_FILE_ENDINGS = ".json", ".model", ".tiktoken", ".txt"


def load_tokenizers(
    arguments: TokenizersLike, *, hub_needs_json: bool = False
) -> list[AbstractTokenizer]:
    """Load every tokenizer that the arguments name, and give each a name of its own.

    With `hub_needs_json`, a repository without a `tokenizer.json` raises `NoTokenizerFileError`.
    """
    labelled: list[tuple[str | None, TokenizerLike]]
    if isinstance(arguments, Mapping):
        labelled = list(arguments.items())
    else:
        is_many = isinstance(arguments, Iterable) and not isinstance(arguments, str | bytes)
        items = cast(Iterable[TokenizerLike], arguments if is_many else [arguments])
        labelled = [parse_label(item) if isinstance(item, str) else (None, item) for item in items]
    if not labelled:
        raise UserError("Give at least one tokenizer with -t.")
    loaded = [pair for label, item in labelled for pair in _load(label, item, hub_needs_json)]
    tokenizers, long_names = zip(*loaded, strict=True)
    names = unique_names([tokenizer.name for tokenizer in tokenizers], long_names)
    for tokenizer, name in zip(tokenizers, names, strict=True):
        tokenizer.name = name
    return list(tokenizers)


def load_tokenizer(argument: TokenizerLike, *, hub_needs_json: bool = False) -> AbstractTokenizer:
    """Load exactly one tokenizer."""
    tokenizer, *others = load_tokenizers(argument, hub_needs_json=hub_needs_json)
    if others:
        names = join_names(candidate.name for candidate in (tokenizer, *others))
        raise UserError(
            f"{argument} holds several tokenizers ({names}). Give the folder or file of one."
        )
    return tokenizer


def load_hf_tokenizer(argument: TokenizerLike, *, hub_needs_json: bool = False) -> HFTokenizer:
    """Load exactly one tokenizer, in the form that can be saved beside a model."""
    refuse_baseline(argument)
    return to_hf_tokenizer(load_tokenizer(argument, hub_needs_json=hub_needs_json))


def refuse_baseline(argument: TokenizerLike) -> None:
    """Raise for a tokenizer that cannot be saved beside a model, before it is downloaded."""
    is_baseline = isinstance(argument, str) and argument.partition(":")[0] in _BASELINES
    if is_baseline and not path_exists(str(argument)):
        raise _baseline_error(str(argument))


def to_hf_tokenizer(tokenizer: AbstractTokenizer) -> HFTokenizer:
    """Return a tokenizer in the form that can be saved beside a model, or say why it has none."""
    if isinstance(tokenizer, SentencePieceTokenizer | TiktokenFile):
        return tokenizer.to_hf()
    if not isinstance(tokenizer, HFTokenizer):
        raise _baseline_error(tokenizer.name)
    return tokenizer


def is_hub_id(argument: str) -> bool:
    """Return whether an argument that names no file or folder is meant as a Hub id."""
    owner, slash, _ = argument.partition("/")
    is_mistyped_path = argument.endswith(_FILE_ENDINGS) or (slash and path_exists(owner))
    return argument != "bytes" and not is_mistyped_path and bool(_HUB_ID.fullmatch(argument))


def _baseline_error(name: str) -> UserError:
    return UserError(
        f"{name} is for show and compare only, since it has no files to save beside a model."
    )


def _load(
    label: str | None, source: TokenizerLike, hub_needs_json: bool
) -> list[tuple[AbstractTokenizer, str]]:
    """Return an argument's tokenizers, each with a longer name in case its own is taken."""
    if not isinstance(source, str | os.PathLike):
        copy = load_object(label, source)
        return [(copy, copy.name)]
    argument = os.fspath(source)
    name = label or argument
    if path_exists(argument):
        return _load_path(label, argument)
    if argument == "bytes":
        return [(hugging_face.load_bytes(name), name)]
    library, colon, encoding = argument.partition(":")
    if colon and library in _BASELINES:
        return [(_BASELINES[library](name, encoding), name)]
    if not is_hub_id(argument):
        raise missing_path_error(argument)
    try:
        paths = files.download(argument, only_json=hub_needs_json)
    except files.NoTokenizerFileError:
        raise
    except UserError as error:
        raise missing_path_error(argument, f"As a Hub id, {error}") from None
    loaded = [(files.load_file(name, path), f"{name}/{path.name}") for path in paths]
    if paths[1:]:
        return loaded
    loaded[0][0].location = argument
    return [(loaded[0][0], name)]


def _load_path(label: str | None, argument: str) -> list[tuple[AbstractTokenizer, str]]:
    given = Path(os.path.abspath(os.path.expanduser(argument)))  # noqa: PTH100, PTH111
    if not (found := files.find_files(given) if given.is_dir() else [given]):
        raise UserError(
            f"{argument} holds no {files.FORMATS}, nor does any folder in it. "
            "Train a tokenizer with train-tokenizers."
        )
    loaded = []
    for file in found:
        path = file.parent if file.name in files.USUAL_NAMES else file
        name = label if label and len(found) == 1 else "/".join(filter(None, [label, path.name]))
        # Every run calls this folder `tokenizers`, so the run's name tells more.
        parent = path.parent.parent if path.parent.name == "tokenizers" else path.parent
        tokenizer = files.load_file(name, file)
        as_typed = Path(argument).expanduser() / file.relative_to(given)
        # A SentencePiece file that is named on its own keeps the ids of that library.
        is_alone = isinstance(tokenizer, SentencePieceTokenizer) and file == given
        has_config = (file.parent / CONFIG_FILE).is_file()
        if file.name in files.USUAL_NAMES and has_config and not is_alone:
            tokenizer.location = str(as_typed.parent)
        elif file.suffix == ".json" and not file.name.endswith(VOCAB_JSON):
            tokenizer.location = str(as_typed)
        loaded.append((tokenizer, name if label else f"{parent.name}/{name}"))
    return loaded
