"""`train_tokenizers` trains each tokenizer that the options ask for, and saves its folder."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
from tokenizers import Tokenizer

from pipelines.outputs import OverwritePolicy, load_finished, save_with_card
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.result import TokenizersResult, TrainedTokenizer
from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Splits, read_splits, split_sizes
from tokenizer_training.errors import require_seed
from tokenizer_training.formatting import format_bytes, join_names
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.folders import (
    WORK_FOLDER,
    check_output,
    lock_output,
    staging_folder,
    write_json,
)
from tokenizer_training.store.provenance import PROVENANCE_FILE, Provenance, library_versions
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import Algorithm
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.profiles import detect_profile
from tokenizer_training.training.saving import save_tokenizer
from tokenizer_training.training.train import automatic_size, train_all

OUTPUT_KIND = "tokenizers"
_DETECTION_BYTES = 300_000


@dataclass(frozen=True)
class _Target:
    """This is one tokenizer that the options ask for."""

    algorithm: Algorithm
    size: int
    """0 for an algorithm that takes no vocabulary size."""
    provenance: Provenance


def train_tokenizers(
    *corpora: CorpusLike,
    out: str | os.PathLike[str],
    options: TokenizerOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> TokenizersResult:
    """Train a tokenizer for each algorithm and vocabulary size, on all the corpora together.

    Args:
        corpora: Files, folders, Hub data sets, `Dataset` objects or lists of strings.
        out: The folder in which each tokenizer gets its own, such as `bpe-2048`.
        options: The algorithms, vocabulary sizes and pre-tokenizer.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        seed: The random seed, which matters only when a large corpus is sampled.
        overwrite: Whether to write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> options = subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=[300, 500])
        >>> subwordlab.train_tokenizers("molecules.csv", out="tokenizers", options=options)
    """
    require_seed(seed)
    folder, policy = Path(out).expanduser(), OverwritePolicy(overwrite)
    check_output(folder, OUTPUT_KIND, overwrite=overwrite)
    splits = read_splits(corpora, reading, holding, progress)
    options = options or TokenizerOptions()
    return train_tokenizers_on_splits(splits, folder, options, seed, policy, progress)


def train_tokenizers_on_splits(
    splits: Splits,
    folder: Path,
    options: TokenizerOptions,
    seed: int,
    policy: OverwritePolicy,
    progress: Progress,
) -> TokenizersResult:
    """Train on a corpus that is already split, and skip the tokenizers that `folder` holds."""
    sample = splits.train.sample(int(options.sample_bytes), seed)
    sampling: dict[str, object] = {"sample_bytes": None, "seed": None}
    if sample.bytes < splits.train.bytes:
        sampling = {"sample_bytes": options.sample_bytes, "seed": seed}
        share = f"{format_bytes(sample.bytes)} of the {format_bytes(splits.train.bytes)}"
        advice = "--sample-bytes raises that."
        progress(Note(f"Tokenizers train on a random {share} of training text; {advice}"))
    provenance = Provenance(
        kind="tokenizer",
        settings={**splits.settings, **sampling},
        sources=splits.train.sources,
        libraries=library_versions("tokenizers"),
    )
    targets = _targets(options, sample, provenance, progress)
    with lock_output(folder, OUTPUT_KIND, overwrite=policy.overwrite):
        results = {
            name: load_finished(folder / name, target.provenance, TrainedTokenizer, policy)
            for name, target in targets.items()
        }
        if finished := [name for name, result in results.items() if result]:
            progress(Note(f"Already trained: {join_names(finished)}."))
        if missing := {name: target for name, target in targets.items() if not results[name]}:
            sizes: dict[Algorithm, list[int]] = {}
            for target in missing.values():
                sizes.setdefault(target.algorithm, []).append(target.size)
            trained = train_all(sizes, sample, progress)
            contamination = ContaminationIndex.of(sample, splits)
            for name, target in missing.items():
                json = trained[target.algorithm, target.size]
                results[name] = _save(target, json, sample, contamination, folder / name, progress)
        write_json(folder / PROVENANCE_FILE, replace(provenance, kind=OUTPUT_KIND))
    tokenizers = [result for result in results.values() if result]
    for result in tokenizers:
        if result.vocab_size < (result.requested_vocab_size or 0):
            reason = f"{result.algorithm} finds no more in this corpus."
            progress(Note(f"{result.tokenizer} has only {result.vocab_size:,} tokens: {reason}"))
    return TokenizersResult(corpus=split_sizes(splits), tokenizers=tokenizers)


def _targets(
    options: TokenizerOptions, sample: Corpus, provenance: Provenance, progress: Progress
) -> dict[str, _Target]:
    """Return each tokenizer that the options ask for, by the name of its folder."""
    classes = [ALGORITHMS[name] for name in options.algorithm]
    styles = [options.style if options.style in cls.styles else cls.styles[0] for cls in classes]
    profile = options.profile
    if "lossless" in styles and not (profile or options.split_pattern):
        # The seed is fixed, so that the profile does not depend on the user's.
        passages = sample.sample(_DETECTION_BYTES, 0).passages()
        profile = detect_profile([text for _, texts in passages for text in texts])
        progress(Note(f"Profile: {profile}, detected (--profile overrides this)."))
    sizes, targets = _vocab_sizes(options, sample), {}
    for cls, style in zip(classes, styles, strict=True):
        algorithm = cls(
            style,
            profile if style == "lossless" else options.profile,
            options.split_pattern,
            options.digits,
            tuple(options.special_token),
            options.standardize and cls.can_standardize,
        )
        for size in sizes if cls.takes_vocab_size else [0]:
            settings = {"algorithm": cls.name, **asdict(algorithm), "vocab_size": size or None}
            targets[_folder_name(algorithm, size, options)] = _Target(
                algorithm, size, replace(provenance, settings=settings | provenance.settings)
            )
    return targets


def _vocab_sizes(options: TokenizerOptions, sample: Corpus) -> list[int]:
    characters: set[str] = set()
    if options.style == "classic" and "auto" in options.vocab_size:
        # A classic tokenizer starts from the corpus's own characters, and Chinese has thousands.
        for _, texts in sample.passages():
            characters.update(*texts)
    automatic = automatic_size(sample.bytes, len(characters))
    return sorted({automatic if size == "auto" else int(size) for size in options.vocab_size})


def _folder_name(algorithm: Algorithm, size: int, options: TokenizerOptions) -> str:
    """Name a tokenizer by its algorithm and size, and by each setting that the user chose."""
    chosen = [
        len(algorithm.styles) > 1 and options.style,
        algorithm.standardize and "standardized",
        options.profile,
        options.split_pattern and "pattern",
        options.digits and f"digits-{options.digits}",
    ]
    return "-".join(str(part) for part in [algorithm.name, size, *chosen] if part)


def _save(
    target: _Target,
    tokenizer_json: str,
    sample: Corpus,
    contamination: ContaminationIndex,
    folder: Path,
    progress: Progress,
) -> TrainedTokenizer:
    algorithm = target.algorithm
    result = TrainedTokenizer(
        tokenizer=folder.name,
        algorithm=algorithm.name,
        style=algorithm.style,
        profile=algorithm.profile,
        requested_vocab_size=target.size or None,
        vocab_size=Tokenizer.from_str(tokenizer_json).get_vocab_size(),
        lossy=not algorithm.is_lossless,
        trained_bytes=sample.bytes,
    )
    provenance = replace(target.provenance, result=msgspec.to_builtins(result))
    with staging_folder(folder.parent / WORK_FOLDER) as staging:
        save_tokenizer(staging, tokenizer_json, algorithm.roles, algorithm.special_token)
        contamination.save(staging)
        save_with_card(staging, folder, provenance, tokenizer_card(provenance), progress)
    return result
