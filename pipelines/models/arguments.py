"""Find the model or tokenizer that an argument names. This imports torch only if it must."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from pipelines.models.base_model import BaseModel
from pipelines.models.files import (
    ADAPTER_FILE,
    MODEL_CONFIG_FILE,
    MODULES_FILE,
    find_file,
    weight_files,
)
from pipelines.models.prompts import LoadedModel
from tokenizer_training.errors import UserError
from tokenizer_training.loading import arguments
from tokenizer_training.loading.arguments import PathOrId, TokenizerLike, TokenizersLike, is_hub_id
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.files import NoTokenizerFileError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.sentencepiece_model import SentencePieceTokenizer
from tokenizer_training.parsing import path_exists
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.folders import PLAN_FILE, WORK_FOLDER
from tokenizer_training.training.saving import CONFIG_FILE, TOKENIZER_FILE

ModelLike: TypeAlias = PathOrId | LoadedModel


def load_tokenizers(given: TokenizersLike, progress: Progress = silent) -> list[AbstractTokenizer]:
    """Load every tokenizer that the arguments name, and send what was assumed as notes."""
    return [_with_its_folder(tokenizer, progress) for tokenizer in arguments.load_tokenizers(given)]


def load_tokenizer(given: TokenizerLike, progress: Progress = silent) -> AbstractTokenizer:
    """Load exactly one tokenizer."""
    return _with_its_folder(arguments.load_tokenizer(given), progress)


def load_hf_tokenizer(given: TokenizerLike, progress: Progress = silent) -> HFTokenizer:
    """Load exactly one tokenizer, in the form that can be saved beside a model."""
    arguments.refuse_baseline(given)
    return arguments.to_hf_tokenizer(load_tokenizer(given, progress))


def _with_its_folder(tokenizer: AbstractTokenizer, progress: Progress) -> AbstractTokenizer:
    """Load a SentencePiece folder as transformers does, which may add tokens or renumber them."""
    if isinstance(tokenizer, SentencePieceTokenizer) and tokenizer.note and tokenizer.location:
        with suppress(UserError):  # Its note then says whose ids it has.
            return _convert_tokenizer(tokenizer.location, tokenizer.name)
    if tokenizer.note:
        progress(Note(f"{tokenizer.name}: {tokenizer.note}"))
    return tokenizer


def load_for_generation(model: ModelLike, progress: Progress) -> LoadedModel:
    """Load a model with its tokenizer, unless it is loaded already."""
    if isinstance(model, LoadedModel):
        return model
    location, tokenizer = locate_model(model)
    progress(Step("Loading the model"))
    from pipelines.models.loading import load_with_tokenizer

    return load_with_tokenizer(location, tokenizer)


def locate_model(model: PathOrId) -> tuple[str, HFTokenizer]:
    """Return where to load a model from, and its tokenizer. A run's folder stands for its model."""
    argument = os.fspath(model)
    if not path_exists(argument):
        # As a Path, an argument with = in it is not taken for LABEL=TOKENIZER.
        source = Path(argument) if "=" in argument else argument
        try:  # Without a tokenizer.json, only transformers knows the ids that the model was given.
            return argument, arguments.load_hf_tokenizer(source, hub_needs_json=True)
        except NoTokenizerFileError:
            return argument, _convert_tokenizer(argument, argument)
    path = Path(argument).expanduser()
    for folder in (path, path / "model"):
        if (folder / "config.json").is_file():
            if (folder / TOKENIZER_FILE).is_file():
                return str(folder), load_hf_tokenizer(folder)
            return str(folder), _convert_tokenizer(str(folder), folder.absolute().name)
        if (folder / WORK_FOLDER / PLAN_FILE).is_file():
            raise UserError(
                f"The model in {argument} is unfinished. The command that began it resumes it."
            )
    raise UserError(
        f"{argument} is not a model folder: it has no config.json. Make one with pretrain or run."
    )


def locate_tokenizer_or_model(
    source: TokenizerLike, progress: Progress
) -> tuple[str | None, HFTokenizer]:
    """Return where a model is, or None if the argument is only a tokenizer, and the tokenizer."""
    if isinstance(source, str | os.PathLike) and is_model(os.fspath(source)):
        location, tokenizer = locate_model(source)
        if tokenizer.name == "model":  # Every run calls its model that.
            tokenizer.name = f"{Path(location).absolute().parent.name}/model"
        return location, tokenizer
    return None, load_hf_tokenizer(source, progress)


def auto_location(tokenizer: HFTokenizer) -> str | None:
    """Return the folder or Hub id from which `AutoTokenizer` would load a tokenizer, if any."""
    location = tokenizer.location
    if location is None or not find_file(location, CONFIG_FILE):
        return None
    path = Path(location).expanduser()
    return str(path.parent) if path.is_file() else location


def refuse_partial_model(location: str) -> None:
    """Raise for a folder that would be taken for a mere tokenizer, and lose its weights."""
    if find_file(location, ADAPTER_FILE):
        raise UserError(
            f"{location} holds a PEFT adapter. Merge it first, with AutoPeftModel.from_pretrained("
            "folder).merge_and_unload(), and give the folder in which you save that model."
        )
    if find_file(location, MODULES_FILE) and not is_model(location):
        raise UserError(
            f"{location} is a sentence-transformers model whose transformer is not at the top of "
            "its folder. Load it and save it again with that library."
        )


def locate_base(model: PathOrId, progress: Progress) -> BaseModel:
    """Find and describe a trained model, without loading or downloading its weights."""
    if path_exists(argument := os.fspath(model)) or is_hub_id(argument):
        refuse_partial_model(argument)
    location, tokenizer = locate_model(model)
    progress(Step("Inspecting the model"))
    from pipelines.models.derived import inspect_base

    return inspect_base(location, tokenizer)


def is_model(argument: str) -> bool:
    """Return whether a folder, a run or a repository on the Hub holds a model with its weights."""
    if path_exists(argument):
        path = Path(argument).expanduser()
        folders = path, path / "model"
        return any((f / MODEL_CONFIG_FILE).is_file() and weight_files(f) for f in folders)
    return is_hub_id(argument) and find_file(argument, MODEL_CONFIG_FILE) is not None


def _convert_tokenizer(location: str, name: str) -> HFTokenizer:
    from pipelines.models.auto_tokenizer import convert_tokenizer

    return convert_tokenizer(location, name)
