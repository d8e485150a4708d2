"""Find a tokenizer's files, on disk or on the Hub, and pick the loader for them."""

import re
from contextlib import nullcontext, suppress
from pathlib import Path

from tokenizers import Tokenizer

from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.loading import sentencepiece_model, tiktoken_file, vocab_files
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.config import EXTRA_CONFIG_FILES, read_config
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.vocab_files import MERGES_TXT, VOCAB_JSON, VOCAB_TXT
from tokenizer_training.store.folders import PROVENANCE_FILE
from tokenizer_training.store.provenance import read_provenance
from tokenizer_training.training.saving import CHAT_TEMPLATE_FILE, CONFIG_FILE, TOKENIZER_FILE

# Where a folder has a tokenizer in several formats, the first of these is loaded.
_PATTERNS = TOKENIZER_FILE, "*.model", "*.tiktoken", VOCAB_JSON, MERGES_TXT, VOCAB_TXT
USUAL_NAMES = (
    *(TOKENIZER_FILE, VOCAB_JSON, MERGES_TXT, VOCAB_TXT, "tokenizer.model", "spiece.model"),
    *("spm.model", "sentencepiece.model", "sentencepiece.bpe.model"),
)
"""Names that say nothing about a tokenizer, which is then named after its folder."""
FORMATS = (
    f"{TOKENIZER_FILE}, SentencePiece .model, .tiktoken file, {VOCAB_JSON} with {MERGES_TXT}, "
    f"or {VOCAB_TXT}"
)
_SIDE_FILES = CONFIG_FILE, CHAT_TEMPLATE_FILE, PROVENANCE_FILE
_GIT_LFS_POINTER = b"version https://git-lfs"
# A SentencePiece model is a protocol buffer that opens with its first piece and that one's score.
_SENTENCEPIECE_START = re.compile(rb"\n.\n..{1,100}\x15", re.DOTALL)


class NoTokenizerFileError(UserError):
    """The error for a repository that exists, but has no tokenizer file of the requested kind."""


def find_files(folder: Path) -> list[Path]:
    """Return one file for each tokenizer of a folder, of a run, or of the folders in a folder."""
    files = _own_files(folder)
    if files and (files[0].name == TOKENIZER_FILE or (folder / CONFIG_FILE).is_file()):
        return files
    for pattern in ("tokenizers/*/", "*/"):
        children = [child for child in folder.glob(pattern) if not child.name.startswith(".")]
        if nested := [file for child in children for file in _own_files(child)]:
            files += nested
            break
    # Numbers sort by value, so that bpe-512 comes before bpe-1024.
    return sorted(files, key=lambda f: re.sub(r"\d+", lambda m: m[0].zfill(9), str(f)))


def _own_files(folder: Path) -> list[Path]:
    matches = (sorted(f for f in folder.glob(pattern) if not f.is_dir()) for pattern in _PATTERNS)
    return next(filter(None, matches), []) or sorted(filter(_is_sentencepiece, folder.glob("*")))


def _is_sentencepiece(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_SENTENCEPIECE_START.match(file.read(128)))
    return False


def load_file(name: str, path: Path) -> AbstractTokenizer:
    """Load the tokenizer in a file of any supported format, with the files that belong to it."""
    content = _read(path)
    # Llama 3 calls its tiktoken file tokenizer.model.
    if path.suffix == ".tiktoken" or tiktoken_file.looks_like_ranks(content):
        return tiktoken_file.load(name, path, content)
    if re.match(rb'\s*{\s*"version":\s*"', content):
        return load_json(name, path)  # People also save a tokenizer.json as vocab.json.
    if path.suffix == ".model" or _SENTENCEPIECE_START.match(content):
        return sentencepiece_model.load(name, path, content)
    if path.name.endswith((VOCAB_JSON, MERGES_TXT)):
        prefix = path.name.removesuffix(VOCAB_JSON).removesuffix(MERGES_TXT)
        vocab, merges = (path.with_name(prefix + file) for file in (VOCAB_JSON, MERGES_TXT))
        for file in (vocab, merges):
            if not file.is_file():
                raise UserError(f"{path} is half of a BPE tokenizer. Put {file.name} beside it.")
            _read(file)
        return vocab_files.load_bpe(name, vocab, merges)
    if path.name.endswith(VOCAB_TXT):
        return vocab_files.load_wordpiece(name, path)
    return load_json(name, path)


def _read(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    if not content.strip():
        raise UserError(f"{path} is empty. Save or download it again.")
    if content.startswith(_GIT_LFS_POINTER):
        raise UserError(f"{path} is only a Git LFS pointer. Get the file with `git lfs pull`.")
    return content


def load_json(name: str, path: Path) -> HFTokenizer:
    """Load a tokenizer's JSON file and, if that is named `tokenizer.json`, the files beside it."""
    try:
        backend = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises nothing narrower
        hint = "" if path.name == TOKENIZER_FILE else f" Give a {FORMATS}."
        raise UserError(
            f"{path} is not a {TOKENIZER_FILE} that can be loaded: {error}.{hint}"
        ) from None
    if path.name != TOKENIZER_FILE:
        return HFTokenizer.wrap(name, backend, {})
    provenance = read_provenance(path.parent)
    return HFTokenizer.wrap(
        name,
        backend,
        **read_config(path.parent),
        folder=path.parent,
        contamination=ContaminationIndex.load(path.parent),
        is_lossy_by_design=bool(provenance and provenance.result.get("lossy")),
    )


def download(repository: str, *, only_json: bool = False) -> list[Path]:
    """Download the tokenizer of a model repository, and return what `find_files` would."""
    from huggingface_hub import errors, hf_hub_download, snapshot_download, utils

    with explain_hub_errors(repository, "model"):
        try:
            path = Path(hf_hub_download(repository, TOKENIZER_FILE))
        except errors.EntryNotFoundError as error:
            if only_json and isinstance(error, errors.LocalEntryNotFoundError):
                raise
        else:
            for file in _SIDE_FILES:
                with suppress(errors.EntryNotFoundError):
                    hf_hub_download(repository, file)
            return [path]
        if only_json:
            raise NoTokenizerFileError(f"{repository} has no {TOKENIZER_FILE}.")
        # A .model file by another name may be gigabytes of weights.
        wanted = [*USUAL_NAMES, "*.model.v[0-9]*", "*.tiktoken", *_SIDE_FILES, *EXTRA_CONFIG_FILES]
        with nullcontext() if utils.are_progress_bars_disabled() else utils.disable_progress_bars():
            folder = snapshot_download(repository, allow_patterns=wanted, ignore_patterns="*/*")
    if not (files := _own_files(Path(folder))):
        raise NoTokenizerFileError(f"{repository} has no {FORMATS}.")
    return files
