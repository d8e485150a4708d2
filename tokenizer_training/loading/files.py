"""This module loads a tokenizer from its files, on disk or on the Hub."""

from pathlib import Path

from tokenizers import Tokenizer

from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.loading.config import read_config
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.store.provenance import PROVENANCE_FILE, read_provenance
from tokenizer_training.training.saving import CHAT_TEMPLATE_FILE, CONFIG_FILE, TOKENIZER_FILE


class NoTokenizerFileError(UserError):
    """The folder or repository exists, but has no `tokenizer.json`."""


def load_file(name: str, path: Path) -> HFTokenizer:
    """Load a tokenizer's JSON file and, if that is named `tokenizer.json`, the files beside it."""
    try:
        backend = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(f"{path} is not a tokenizer.json that can be loaded: {error}.") from None
    if path.name != TOKENIZER_FILE:
        return HFTokenizer.wrap(name, backend, {})
    provenance = read_provenance(path.parent)
    return HFTokenizer.wrap(
        name,
        backend,
        **read_config(path.parent),
        contamination=ContaminationIndex.load(path.parent),
        is_lossy_by_design=bool(provenance and provenance.result.get("lossy")),
    )


def load_from_hub(name: str, repository: str) -> HFTokenizer:
    """Download and load the tokenizer of a model repository."""
    from huggingface_hub import errors, hf_hub_download

    paths = {}
    with explain_hub_errors(repository, "model"):
        for file in (TOKENIZER_FILE, CONFIG_FILE, CHAT_TEMPLATE_FILE, PROVENANCE_FILE):
            try:
                paths[file] = Path(hf_hub_download(repository, file))
            except errors.EntryNotFoundError as error:
                if not paths and isinstance(error, errors.LocalEntryNotFoundError):
                    raise
    if TOKENIZER_FILE not in paths:
        raise NoTokenizerFileError(
            f"{repository} has no {TOKENIZER_FILE}. Load it with AutoTokenizer, save it with "
            "save_pretrained, and give that folder."
        )
    return load_file(name, paths[TOKENIZER_FILE])
