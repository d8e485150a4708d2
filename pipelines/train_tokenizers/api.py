"""`train_tokenizers` trains each tokenizer that the options ask for, and saves its folder."""

import os
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from tokenizers import Tokenizer

from pipelines import keywords
from pipelines.outputs import OutputFolder
from pipelines.reporting.redaction import corpus_labels
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.parity import one_for_each_language as one_for_each_language
from pipelines.train_tokenizers.result import TokenizersResult, TrainedTokenizer
from pipelines.train_tokenizers.specs import TokenizerJob, TokenizerSpec
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import require_seed
from tokenizer_training.formatting import join_names
from tokenizer_training.held_out.mix import MixLike
from tokenizer_training.held_out.split import HoldoutOptions, Splits, read_splits, split_sizes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.cluster import use_cluster
from tokenizer_training.store.upgrade import describe_outdated_tokenizer, is_new_to_search
from tokenizer_training.training.options import TokenizerOptions

OUTPUT_KIND = "tokenizers"


@keywords.public
def train_tokenizers(
    *corpora: CorpusLike,
    out: str | os.PathLike[str],
    options: TokenizerOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    cluster: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.TrainingTokenizers],
) -> TokenizersResult:
    """Train a tokenizer for each algorithm and vocabulary size, on all the corpora together.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder in which each tokenizer gets its own, such as `bpe-2048`.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        cluster: The address of a Dask scheduler, whose workers then read and count the shards.
        seed: The random seed, which matters only when a corpus is sampled.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `vocab_size=4096` or `algorithm="bpe"`.

    Example:
        >>> subwordlab.train_tokenizers("molecules.csv", out="t", algorithm="bpe", vocab_size=500)
    """
    require_seed(seed)
    folder, labels = Path(out).expanduser(), corpus_labels(*corpora)
    output = OutputFolder(folder, OUTPUT_KIND, overwrite, labels, progress)
    options = options or TokenizerOptions()
    sources = one_for_each_language(corpora) if options.parity else corpora
    with use_cluster(cluster, progress):
        splits = read_splits(sources, reading, holding, progress, mix)
        return train_tokenizers_on_splits(splits, output, options, seed, progress)


def train_tokenizers_on_splits(
    splits: Splits,
    output: OutputFolder,
    options: TokenizerOptions,
    seed: int,
    progress: Progress,
    cache_folder: Path | None = None,
) -> TokenizersResult:
    """Train on a corpus that is already split, and skip the tokenizers that `output` holds.

    A tokenizer that `train_unsaved` has left in `cache_folder` is not trained again.
    """
    job = TokenizerJob(splits, output, options, seed, progress)
    specs = job.list_specs(options)
    with output.lock():
        results = {
            name: spec.output.reuse(spec.provenance, TrainedTokenizer, tokenizer_card)
            for name, spec in specs.items()
        }
        if finished := [name for name, result in results.items() if result]:
            progress(Note(f"Already trained: {join_names(finished)}."))
        for spec in map(specs.__getitem__, finished):
            wanted = spec.algorithm.special_tokens, spec.algorithm.widens_gpt2_pattern
            if note := describe_outdated_tokenizer(spec.output.path, *wanted, spec.allow_special):
                progress(Note(note))
        if missing := {name: spec for name, spec in specs.items() if not results[name]}:
            trained = job.train(missing, cache_folder, progress, lambda: job.contamination)
            results |= {name: job.save(spec, trained[name]) for name, spec in missing.items()}
        with output.stage() as staged:
            output.save(staged, replace(job.provenance, kind=OUTPUT_KIND))
    tokenizers = [result for result in results.values() if result]
    first_of_size: dict[tuple[str, int], str] = {}
    for result in tokenizers:
        first = first_of_size.setdefault((result.algorithm, result.vocab_size), result.tokenizer)
        if first != result.tokenizer:
            progress(Note(f"{result.tokenizer} is no larger than {first}, so one of them will do."))
        if result.vocab_size < (result.requested_vocab_size or 0):
            reason = f"{result.algorithm} finds no more in this corpus."
            reason = result.vocabulary_note or reason
            progress(Note(f"{result.tokenizer} has only {result.vocab_size:,} tokens: {reason}"))
        elif result.algorithm == "superbpe" and result.vocabulary_note:
            progress(Note(f"{result.tokenizer}: {result.vocabulary_note}"))
    return TokenizersResult(corpus=split_sizes(splits), tokenizers=tokenizers).saved_in(output.path)


def train_unsaved(
    splits: Splits,
    output: OutputFolder,
    requests: Sequence[TokenizerOptions],
    known: Container[str],
    seed: int,
    cache_folder: Path,
    progress: Progress,
) -> list[tuple[HFTokenizer, TokenizerSpec]]:
    """Train lossless tokenizers to try out, and cache them in `cache_folder`.

    Each has the name that it would get in `output`. The `known` names are left out, as are sizes
    that are too small for an algorithm. All train on the sample that the first request asks for.
    """
    job, specs = TokenizerJob(splits, output, requests[0], seed, silent), {}
    for options in requests:
        tried = options.profile, options.digits, bool(options.runtime)
        is_skipped = not output.overwrite and is_new_to_search(output.path, *tried)
        for name, spec in job.list_specs(options).items():
            min_size = len(spec.algorithm.alphabet([])) + len(spec.algorithm.special_tokens)
            if name not in known and not is_skipped and not 0 < spec.size < min_size:
                specs[name] = spec
    return [
        (HFTokenizer.wrap(name, Tokenizer.from_str(json), specs[name].algorithm.roles), specs[name])
        for name, json in job.train(specs, cache_folder, progress).items()
    ]
