"""`train_tokenizers` trains each tokenizer that the options ask for, and saves its folder."""

import os
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from tokenizers import Tokenizer

from pipelines.outputs import OutputFolder
from pipelines.reporting.redaction import corpus_labels
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.result import Draft, TokenizersResult, TrainedTokenizer
from pipelines.train_tokenizers.sampling import draw_sample, measure_mix
from pipelines.train_tokenizers.targets import (
    Target,
    list_targets,
    outdated_note,
    save_target,
    train_targets,
)
from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.mix import MixLike
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Splits, read_splits, split_sizes
from tokenizer_training.errors import require_seed
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.training.options import TokenizerOptions

OUTPUT_KIND = "tokenizers"


def train_tokenizers(
    *corpora: CorpusLike,
    out: str | os.PathLike[str],
    options: TokenizerOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> TokenizersResult:
    """Train a tokenizer for each algorithm and vocabulary size, on all the corpora together.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder in which each tokenizer gets its own, such as `bpe-2048`.
        options: The algorithms, vocabulary sizes and pre-tokenizer.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed, which matters only when a corpus is sampled.
        overwrite: Whether to write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> options = subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=[300, 500])
        >>> subwordlab.train_tokenizers("molecules.csv", out="tokenizers", options=options)
    """
    require_seed(seed)
    folder, labels = Path(out).expanduser(), corpus_labels(*corpora)
    output = OutputFolder(folder, OUTPUT_KIND, overwrite, labels, progress)
    splits = read_splits(corpora, reading, holding, progress, mix)
    options = options or TokenizerOptions()
    return train_tokenizers_on_splits(splits, output, options, seed, progress)


def train_tokenizers_on_splits(
    splits: Splits,
    output: OutputFolder,
    options: TokenizerOptions,
    seed: int,
    progress: Progress,
    drafts: Path | None = None,
) -> TokenizersResult:
    """Train on a corpus that is already split, and skip the tokenizers that `output` holds.

    A tokenizer that `train_drafts` has left in `drafts` is saved without being trained again.
    """
    sample, provenance = _training_text(splits, options, seed, progress)
    targets = list_targets(options, sample, provenance, output, progress)
    with output.lock():
        children = {name: output.child(name, provenance.kind) for name in targets}
        results = {
            name: children[name].reuse(target.provenance, TrainedTokenizer, tokenizer_card)
            for name, target in targets.items()
        }
        if finished := [name for name, result in results.items() if result]:
            progress(Note(f"Already trained: {join_names(finished)}."))
        for name, result in results.items():
            if result and (note := outdated_note(output.path / name, result, targets[name])):
                progress(Note(note))
        if missing := {name: target for name, target in targets.items() if not results[name]}:
            contamination = cache(partial(ContaminationIndex.of, sample, splits))
            trained = train_targets(missing, sample, drafts, progress, meanwhile=contamination)
            for name, target in missing.items():
                json = trained[name]
                mix = measure_mix(json, sample, splits)
                with output.stage() as staged:
                    results[name] = save_target(
                        target, json, sample, mix, contamination(), staged, children[name]
                    )
        with output.stage() as staged:
            output.save(staged, replace(provenance, kind=OUTPUT_KIND))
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
    return TokenizersResult(corpus=split_sizes(splits), tokenizers=tokenizers)


def train_drafts(
    splits: Splits,
    output: OutputFolder,
    requests: Sequence[TokenizerOptions],
    known: Container[str],
    seed: int,
    drafts: Path,
    progress: Progress,
) -> list[Draft]:
    """Train lossless tokenizers to try out, and cache them in `drafts`.

    Each has the name that it would get in `output`. The `known` names are left out, as are sizes
    that are too small for an algorithm. All train on the sample that the first request asks for.
    """
    sample, provenance = _training_text(splits, requests[0], seed, silent)
    targets: dict[str, Target] = {}
    options_by_name = {}
    for options in requests:
        for name, target in list_targets(options, sample, provenance, output, silent).items():
            algorithm, size = target.algorithm, target.size
            min_size = len(algorithm.alphabet([])) + len(algorithm.special_tokens)
            if name not in known and not 0 < size < min_size:
                targets[name] = target
                options_by_name[name] = replace(
                    options, algorithm=[algorithm.name], vocab_size=[size or "auto"]
                )
    return [
        Draft(
            HFTokenizer.wrap(name, Tokenizer.from_str(json), targets[name].algorithm.roles),
            options_by_name[name],
            targets[name].algorithm.profile,
        )
        for name, json in train_targets(targets, sample, drafts, progress).items()
    ]


def _training_text(
    splits: Splits, options: TokenizerOptions, seed: int, progress: Progress
) -> tuple[Corpus, Provenance]:
    sample, sampling = draw_sample(splits.train, int(options.sample_bytes), seed, progress)
    return sample, Provenance(
        kind="tokenizer",
        settings={**splits.settings, **sampling},
        sources=splits.train.sources,
        libraries=library_versions("tokenizers"),
    )
