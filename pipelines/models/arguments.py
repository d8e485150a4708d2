"""Find the model that a MODEL argument names. It imports torch only to load it."""

import os
from pathlib import Path
from typing import TypeAlias

from pipelines.models.base_model import MODEL_CONFIG_FILE, BaseModel, find_file, weight_files
from pipelines.models.prompts import LoadedModel
from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import (
    PathOrId,
    TokenizerLike,
    is_hub_id,
    load_hf_tokenizer,
)
from tokenizer_training.loading.files import NoTokenizerFileError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import path_exists
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.folders import PLAN_FILE, WORK_FOLDER
from tokenizer_training.training.saving import TOKENIZER_FILE

ModelLike: TypeAlias = PathOrId | LoadedModel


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
            return argument, load_hf_tokenizer(source, hub_needs_json=True)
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


def locate_base(model: PathOrId, progress: Progress) -> BaseModel:
    """Find and describe a trained model, without loading or downloading its weights."""
    location, tokenizer = locate_model(model)
    progress(Step("Inspecting the model"))
    from pipelines.models.derived import inspect_base

    return inspect_base(location, tokenizer, progress)


def is_model(argument: str) -> bool:
    """Return whether a folder, a run or a repository on the Hub holds a model with its weights."""
    if path_exists(argument):
        path = Path(argument).expanduser()
        folders = path, path / "model"
        return any((f / MODEL_CONFIG_FILE).is_file() and weight_files(f) for f in folders)
    return is_hub_id(argument) and find_file(argument, MODEL_CONFIG_FILE) is not None


def _convert_tokenizer(location: str, name: str) -> HFTokenizer:
    from pipelines.models.loading import convert_slow_tokenizer

    return convert_slow_tokenizer(location, name)
