"""`export` writes a tokenizer or a model for another runtime, and keeps it only if it is right."""

import os
import unicodedata
from pathlib import Path
from typing import Unpack

from rapidfuzz.distance import Prefix

from pipelines import keywords
from pipelines.export.format import ExportFormat
from pipelines.export.result import ExportResult, Verification
from pipelines.export.to_gguf import GGUF
from pipelines.export.to_tiktoken import Tiktoken
from pipelines.models.arguments import locate_tokenizer_or_model
from pipelines.outputs import stage_beside
from tokenizer_training.analysis.varied_text import varied_text
from tokenizer_training.corpus.corpus import concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.runtimes.byte_level import UnsupportedError, normalizer_names

FORMATS: dict[str, type[ExportFormat]] = {"gguf": GGUF, "tiktoken": Tiktoken}
_MAX_VERIFIED_BYTES = 2_000_000


@keywords.public
def export(
    source: TokenizerLike,
    *,
    to: str,
    out: str | os.PathLike[str],
    tokenizer_only: bool = False,
    verify_on: CorpusLike | None = None,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Reading],
) -> ExportResult:
    """Write a tokenizer or a model for llama.cpp or tiktoken, and verify it there.

    If the runtime cannot express the tokenizer, or gives other ids, nothing is written.

    Args:
        source: A tokenizer, a model or a run, as a folder, a file or a Hub id.
        to: The format: `gguf` for llama.cpp, or `tiktoken`.
        out: The file to write. tiktoken also gets `FILE.json`, with its pattern and special tokens.
        tokenizer_only: Leave a model's weights out of a GGUF file.
        verify_on: A corpus on which to compare the ids too. Up to 2 MB of it is used.
        overwrite: Replace an existing file.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `reading`, such as `column="text"`.

    Example:
        >>> subwordlab.export("bytes", to="tiktoken", out="bytes.tiktoken").usage
    """
    require_one_of("--to", to, FORMATS)
    path, with_weights = Path(out).expanduser(), FORMATS[to].holds_models and not tokenizer_only
    location, tokenizer = locate_tokenizer_or_model(source, progress)
    target = FORMATS[to](tokenizer, location if with_weights else None)
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give --out the name of a file.")
    for file in target.files(path):
        if file.exists() and not overwrite:
            raise UserError(f"{file} exists. Choose another --out, or add --overwrite.")
    texts = [varied_text(tokenizer)] if tokenizer.algorithm == "bpe" else []
    if verify_on is not None:
        corpus = concat_corpora(read_corpora([verify_on], reading, progress))
        texts += [chunk.text for chunk in corpus.sample(_MAX_VERIFIED_BYTES, 0).chunks()]

    with stage_beside(path) as staging:
        staged, missing = staging / path.name, target.missing_library()
        try:
            progress(Step("Exporting"))
            target.write(staged)
            progress(Step("Verifying"))
            verification = None if missing else _verify(target, staged, "\n".join(texts))
        except UnsupportedError as error:
            raise UserError(
                f"{tokenizer.name} cannot be exported to {target.runtime}, because {error}."
                + target.remedy()
            ) from None
        for file in target.files(staged):
            file.replace(path.with_name(file.name))
    caveats = target.caveats()
    if "NFC" in normalizer_names(tokenizer):
        caveats.append(f"{target.runtime} has no normalizer, so give it text in Unicode's NFC.")
    if missing:
        caveats.append(f"The export was not verified in {target.runtime}. {missing}")
    return ExportResult(
        name=tokenizer.name,
        to=to,
        kind="model" if target.model_location else "tokenizer",
        files=[*map(str, target.files(path))],
        verification=verification,
        usage=target.usage(path),
        caveats=caveats,
    )


def _verify(target: ExportFormat, path: Path, text: str) -> Verification:
    tokenizer = target.tokenizer
    if "NFC" in normalizer_names(tokenizer):
        text = unicodedata.normalize("NFC", text)
    tokens = _compare_ids(target, path, text, allow_special=False)
    marked = "".join(f"One{token}two {token}\n" for token in tokenizer.special_tokens) or "One"
    tokens += _compare_ids(target, path, marked, allow_special=True)
    same, generated = target.compare_generation(path) or (None, None)
    return Verification(
        bytes=len(f"{text}{marked}".encode()),
        tokens=tokens,
        generated_tokens=generated,
        same_generated_tokens=same,
    )


def _compare_ids(target: ExportFormat, path: Path, text: str, *, allow_special: bool) -> int:
    """Return the number of the text's tokens, or raise if the runtime gives other ids."""
    read = target.as_read(text) if allow_special else text
    (ours,) = target.tokenizer.encode([read], allow_special=allow_special)
    theirs = target.encode(path, text, allow_special=allow_special)
    if ours != theirs:
        at = Prefix.similarity(ours, theirs)
        (excerpt,) = target.tokenizer.decode([ours[max(0, at - 2) : at + 3]])
        raise UnsupportedError(f"it gets other ids there, as in {excerpt!r}")
    return len(ours)
