"""This module turns the options into the tokenizers to train, and saves the folder of each."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import msgspec
from tokenizers import Tokenizer

from pipelines.outputs import save_with_card
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import (
    WORK_FOLDER,
    staging_folder,
)
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import Algorithm
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.profiles import detect_profile
from tokenizer_training.training.saving import save_tokenizer
from tokenizer_training.training.train import automatic_size

_DETECTION_BYTES = 300_000


@dataclass(frozen=True)
class Target:
    """This is one tokenizer that the options ask for."""

    algorithm: Algorithm
    size: int
    """0 for an algorithm that takes no vocabulary size."""
    provenance: Provenance


def list_targets(
    options: TokenizerOptions, sample: Corpus, provenance: Provenance, progress: Progress
) -> dict[str, Target]:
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
            targets[_folder_name(algorithm, size, options)] = Target(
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


def save_target(
    target: Target,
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
