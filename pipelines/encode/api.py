"""`encode` writes a corpus as token ids, for the user's own trainer."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import msgspec
import numpy as np

from pipelines import keywords
from pipelines.encode.documents import Block, read_blocks
from pipelines.encode.formats import FORMATS, IdFormat
from pipelines.encode.result import EncodedSplit, EncodeResult
from pipelines.models.arguments import load_hf_tokenizer
from pipelines.outputs import OutputFolder
from pipelines.training.token_stream import cached_ids
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_one_of, require_seed
from tokenizer_training.held_out.eval_text import without_training_text
from tokenizer_training.held_out.mix import MixLike
from tokenizer_training.held_out.split import HoldoutOptions, Splits, read_splits, split_sizes
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.loading.copies import implied_roles
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.cluster import use_cluster
from tokenizer_training.store.provenance import Provenance, library_versions

OUTPUT_KIND = "encoded corpus"
_CHECKED_BYTES = 200_000


@keywords.public
def encode(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    out: str | os.PathLike[str],
    to: str = "datasets",
    mix: MixLike | None = None,
    cluster: str | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Splitting],
) -> EncodeResult:
    """Write the train, validation and test splits as token ids, with EOS after each document.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizer: A folder, a file or a Hub id, as `pretrain` takes it.
        out: The folder for the ids.
        to: The format: `datasets`, `nanogpt` or `megatron`.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        cluster: The address of a Dask scheduler, whose workers then read and encode the shards.
        seed: The random seed, which matters only for a mix.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `holdout=0.01`.

    Example:
        >>> subwordlab.encode("molecules.csv", tokenizer="bytes", out="ids").usage
    """
    require_seed(seed)
    require_one_of("--to", to, FORMATS)
    output = OutputFolder(folder := Path(out).expanduser(), OUTPUT_KIND, overwrite, (), progress)
    loaded = _with_end_of_document(load_hf_tokenizer(tokenizer, progress))
    target = FORMATS[to](loaded.vocab_size)
    with use_cluster(cluster, progress):
        splits = read_splits(corpora, reading, holding, progress, mix)
        stored = {"tokenizer": loaded.fingerprint, "to": to, "seed": seed if mix else 0}
        provenance = Provenance(
            kind=OUTPUT_KIND,
            settings=stored | splits.settings,
            sources=splits.train.sources,
            libraries=library_versions("tokenizers"),
        )
        with output.lock():
            earlier = output.finished
            if earlier and not earlier.differences(provenance) and earlier.is_intact(folder):
                progress(Note(f"{folder} is already encoded."))
                result = msgspec.convert(earlier.result, EncodeResult)
            else:
                output.require_replaceable(provenance)
                with output.stage() as staged:
                    result = _write(splits, loaded, to, seed, staged, progress)
                    progress(Step("Saving"))
                    output.save(staged, replace(provenance, result=msgspec.to_builtins(result)))
    located = [replace(split, path=str(folder / split.path)) for split in result.splits]
    return replace(result, splits=located, usage=target.usage(folder))


def _with_end_of_document(tokenizer: HFTokenizer) -> HFTokenizer:
    """Let SEP end a document if there is no EOS. A new token would have no embedding."""
    roles = implied_roles(tokenizer)
    if not (eos := roles.get("eos") or roles.get("sep")):
        raise UserError(
            f"{tokenizer.name} has no EOS token to put after each document. Set eos_token in its "
            "tokenizer_config.json."
        )
    return replace(tokenizer, roles=tokenizer.roles | {"eos": eos})


def _write(
    splits: Splits, tokenizer: HFTokenizer, to: str, seed: int, folder: Path, progress: Progress
) -> EncodeResult:
    target, parts = FORMATS[to](tokenizer.vocab_size), {"train": _passes(splits.train, seed)}
    for name in ("validation", "test"):
        unseen, notes = without_training_text(splits, name, [tokenizer.contamination])
        for note in notes:
            progress(Note(note))
        parts |= {name: [(unseen, 1)]} if len(unseen) else {}
    written = [_write_split(*each, tokenizer, target, folder, progress) for each in parts.items()]
    target.finish(folder, [*parts])
    sample = [*splits.train.sample(_CHECKED_BYTES, 0).chunks()]
    return EncodeResult(
        tokenizer=tokenizer.name,
        corpus=split_sizes(splits),
        to=to,
        dtype=target.dtype.name,
        vocab_size=tokenizer.vocab_size,
        eos_token_id=tokenizer.role_id("eos") or 0,
        is_lossless=all(
            each.is_exact for each in tokenizer.encode_chunks(sample, with_spans=False)
        ),
        divides_documents=bool((splits.train.is_from_long_document & ~splits.train.selected).any()),
        splits=written,
    )


def _passes(train: Corpus, seed: int) -> list[tuple[Corpus, int]]:
    """Return each text to write, with how often. A mix repeats and samples whole documents."""
    if not train.shares:
        return [(train, 1)]
    passes = []
    for source, share in zip(train.by_source(), train.shares, strict=True):
        repeats, rest = divmod(round(share * train.bytes), source.bytes)
        documents, rows = np.cumsum(source.index["is_first"]), np.flatnonzero(source.selected)
        places = np.random.default_rng(seed).permutation(documents[-1] + 1)
        rows = rows[np.argsort(places[documents[rows]], kind="stable")]
        sizes, is_drawn = source.index["size"][rows], np.zeros_like(source.selected)
        count = np.searchsorted(np.cumsum(sizes) - sizes / 2, rest)
        is_drawn[rows[: count if repeats else max(1, int(count))]] = True
        passes += [(source, repeats), (source.where(is_drawn), 1)]
    return [(text, times) for text, times in passes if times and len(text)]


def _write_split(
    name: str,
    texts: list[tuple[Corpus, int]],
    tokenizer: HFTokenizer,
    target: IdFormat,
    folder: Path,
    progress: Progress,
) -> EncodedSplit:
    counts = Counter[str](documents=0, tokens=0, inner_eos=0)

    def blocks() -> Iterator[Block]:
        for text, times in texts:
            entry, dtype = cached_ids(text, tokenizer, progress)
            for _ in range(times):
                for block in read_blocks(text, entry.folder, dtype, tokenizer.role_id("eos") or 0):
                    counts.update(
                        documents=block.documents, tokens=len(block.ids), inner_eos=block.inner_eos
                    )
                    progress(
                        Step(f"Writing the {name} split", detail=f"{counts['tokens']:,} tokens")
                    )
                    yield block._replace(ids=block.ids.astype(target.dtype, copy=False))

    target.write(folder / target.name(name), blocks())
    return EncodedSplit(split=name, path=target.name(name), **counts)
