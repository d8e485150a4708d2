"""The MODEL argument."""

import os
from pathlib import Path
from typing import TypeAlias

from pipelines.gpt.prompts import OpenModel
from pipelines.stages.pretraining.stored_plans import PLAN_FILE
from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.loading.hugging_face import HuggingFaceCodec, NoTokenizerFileError
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.training.saving import TOKENIZER_FILE
from tokenizer_training.typed_paths import exists

ModelLike: TypeAlias = Location | OpenModel


def open_model(model: ModelLike, progress: Progress) -> OpenModel:
    if isinstance(model, OpenModel):
        return model
    location, tokenizer = locate_model(model)
    progress(Step("Loading the model"))
    from pipelines.gpt.loading import open_for_prompts

    return open_for_prompts(location, tokenizer)


def locate_model(model: Location) -> tuple[str, HuggingFaceCodec]:
    """Where to load it from, and its tokenizer, named after it. A run stands for its model."""
    argument = os.fspath(model)
    if not exists(argument):
        try:
            return argument, load_for_model(Path(argument) if "=" in argument else argument)
        except NoTokenizerFileError:
            return argument, _converted(argument, argument)
    given = Path(argument).expanduser()
    for folder in (given, given / "model"):
        if (folder / "config.json").is_file():
            if (folder / TOKENIZER_FILE).is_file():
                return str(folder), load_for_model(folder)
            return str(folder), _converted(str(folder), folder.absolute().name)
        if (folder / WORK_FOLDER / PLAN_FILE).is_file():
            raise UserError(
                f"The model in {argument} is unfinished. The command that began it resumes it."
            )
    raise UserError(
        f"{argument} is not a model folder: it has no config.json. Make one with pretrain or run."
    )


def _converted(location: str, name: str) -> HuggingFaceCodec:
    from pipelines.gpt.loading import converted_tokenizer

    if tokenizer := converted_tokenizer(location, name):
        return tokenizer
    raise UserError(
        f"{location} has no {TOKENIZER_FILE}, nor a tokenizer that AutoTokenizer can convert. "
        "Save its tokenizer beside it."
    )
