"""The MODEL argument."""

import os
from pathlib import Path

from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.typed_paths import exists


def locate_model(model: Location) -> tuple[str, HuggingFaceCodec]:
    """Where to load it from, and its tokenizer, named after it. A run stands for its model."""
    argument = os.fspath(model)
    if not exists(argument):
        return argument, load_for_model(Path(argument) if "=" in argument else argument)
    given = Path(argument).expanduser()
    for folder in (given, given / "model"):
        if (folder / "config.json").is_file():
            return str(folder), load_for_model(folder)
    raise UserError(
        f"{argument} is not a model folder: it has no config.json. Make one with pretrain or run."
    )
