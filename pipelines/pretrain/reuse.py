"""This module tells whether a stored model was made with a given tokenizer."""

from pathlib import Path

from pipelines.gpt.training.plan import PLAN_FILE
from tokenizer_training.loading.config import read_config
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import read_provenance


def tokenizer_key(tokenizer: HFTokenizer, folder: Path) -> str:
    """Return the fingerprint by which the provenance in `folder` should name the tokenizer.

    It covers the tokenizer's configuration, which is saved with the model. The folders of release 1
    have a fingerprint without that, and keep it so that they are still reused and resumed.
    """
    stored = read_provenance(folder), read_provenance(folder / WORK_FOLDER, PLAN_FILE)
    keys = [provenance.settings.get("tokenizer") for provenance in stored if provenance]
    if tokenizer.fingerprint in keys:
        return tokenizer.fingerprint
    return tokenizer.fingerprint_with_config


def warn_of_other_template(tokenizer: HFTokenizer, folder: Path, progress: Progress) -> None:
    """Send a `Note` if a reused model lacks the tokenizer's template, as one of release 1 may."""
    if read_config(folder)["chat_template"] != tokenizer.chat_template:
        message = (
            f"It was not saved with the chat template that {tokenizer.name} has today. For that, "
            f"delete {folder} and repeat the command."
        )
        progress(Note(message))
