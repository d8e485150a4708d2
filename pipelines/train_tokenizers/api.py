"""`train_tokenizers` trains each tokenizer that the options ask for, and saves its folder."""

import os
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Unpack

from tokenizers import Tokenizer

from pipelines import keywords
from pipelines.outputs import OutputFolder
from pipelines.reporting.mix import repetition_warnings
from pipelines.reporting.redaction import corpus_labels
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.result import TokenizersResult, TrainedTokenizer, UnsavedTokenizer
from pipelines.train_tokenizers.specs import (
    TokenizerSpec,
    list_specs,
    save_tokenizer_folder,
    train_specs,
)
from tokenizer_training.analysis.parts import bytes_per_token_by_source
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import require_seed
from tokenizer_training.formatting import format_bytes, join_names
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.mix import (
    MixedCorpus,
    MixLike,
    list_mix,
    sample_held_out,
    sample_with_repeats,
    with_scores,
)
from tokenizer_training.held_out.split import HoldoutOptions, Splits, read_splits, split_sizes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.store.upgrade import describe_outdated_tokenizer
from tokenizer_training.training.options import TokenizerOptions

OUTPUT_KIND = "tokenizers"
_MAX_MEASURED_BYTES = 2_000_000


@keywords.public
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
    **settings: Unpack[keywords.TrainingTokenizers],
) -> TokenizersResult:
    """Train a tokenizer for each algorithm and vocabulary size, on all the corpora together.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder in which each tokenizer gets its own, such as `bpe-2048`.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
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
    splits = read_splits(corpora, reading, holding, progress, mix)
    options = options or TokenizerOptions()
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
    sample, provenance = _training_text(splits, options, seed, progress)
    specs = list_specs(options, sample, provenance, output, progress)
    with output.lock():
        children = {name: output.child(name, provenance.kind) for name in specs}
        results = {
            name: children[name].reuse(spec.provenance, TrainedTokenizer, tokenizer_card)
            for name, spec in specs.items()
        }
        if finished := [name for name, result in results.items() if result]:
            progress(Note(f"Already trained: {join_names(finished)}."))
        for spec in map(specs.__getitem__, finished):
            wanted = spec.algorithm.special_tokens, spec.algorithm.widens_gpt2_pattern
            if note := describe_outdated_tokenizer(spec.folder, *wanted, spec.allow_special):
                progress(Note(note))
        if missing := {name: spec for name, spec in specs.items() if not results[name]}:
            contamination = cache(partial(ContaminationIndex.of, sample, splits))
            trained = train_specs(missing, sample, cache_folder, progress, meanwhile=contamination)
            for name, spec in missing.items():
                json = trained[name]
                mix = measure_mix(json, sample, splits)
                with output.stage() as staged:
                    results[name] = save_tokenizer_folder(
                        spec, json, sample, mix, contamination(), staged, children[name]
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
    return TokenizersResult(corpus=split_sizes(splits), tokenizers=tokenizers).saved_in(output.path)


def train_unsaved(
    splits: Splits,
    output: OutputFolder,
    requests: Sequence[TokenizerOptions],
    known: Container[str],
    seed: int,
    cache_folder: Path,
    progress: Progress,
) -> list[UnsavedTokenizer]:
    """Train lossless tokenizers to try out, and cache them in `cache_folder`.

    Each has the name that it would get in `output`. The `known` names are left out, as are sizes
    that are too small for an algorithm. All train on the sample that the first request asks for.
    """
    sample, provenance = _training_text(splits, requests[0], seed, silent)
    specs: dict[str, TokenizerSpec] = {}
    options_by_name = {}
    for options in requests:
        for name, spec in list_specs(options, sample, provenance, output, silent).items():
            algorithm, size = spec.algorithm, spec.size
            min_size = len(algorithm.alphabet([])) + len(algorithm.special_tokens)
            if name not in known and not 0 < size < min_size:
                specs[name] = spec
                options_by_name[name] = replace(
                    options, algorithm=[algorithm.name], vocab_size=[size or "auto"]
                )
    return [
        UnsavedTokenizer(
            HFTokenizer.wrap(name, Tokenizer.from_str(json), specs[name].algorithm.roles),
            options_by_name[name],
            specs[name].algorithm.profile,
        )
        for name, json in train_specs(specs, sample, cache_folder, progress).items()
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


def draw_sample(
    train: Corpus, max_bytes: int, seed: int, progress: Progress
) -> tuple[Corpus, dict[str, object]]:
    """Return the text to train on, and the settings that it depends on."""
    sample = sample_with_repeats(train, max_bytes, seed)
    settings: dict[str, object] = {"sample_bytes": None, "seed": seed if train.shares else None}
    # A mix fills its shares only to the nearest passage, so its size does not show a limit.
    if (max_bytes if train.shares else sample.bytes) < train.bytes:
        settings = {"sample_bytes": max_bytes, "seed": seed}
        share = f"{format_bytes(sample.bytes)} of the {format_bytes(train.bytes)}"
        advice = "--sample-bytes raises that."
        progress(Note(f"Tokenizers train on a random {share} of training text; {advice}"))
    for warning in repetition_warnings(_mix(train, sample), "its rare words may become tokens"):
        progress(Note(warning))
    return sample, settings


def measure_mix(tokenizer_json: str, sample: Corpus, splits: Splits) -> list[MixedCorpus] | None:
    """Return how much of each corpus a tokenizer got, and its bytes per token on held-out text."""
    mix = _mix(splits.train, sample)
    if not splits.validation.shares:
        return mix
    tokenizer = HFTokenizer.wrap("the tokenizer", Tokenizer.from_str(tokenizer_json), {})
    text = sample_held_out(splits.validation, _MAX_MEASURED_BYTES, 0)
    return with_scores(mix, text, bytes_per_token_by_source(text, tokenizer))


def _mix(train: Corpus, sample: Corpus) -> list[MixedCorpus] | None:
    return list_mix(train, (source.bytes for source in sample.by_source()))
