"""`train-tokenizers`: a folder for each algorithm and size."""

import os
from collections import Counter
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
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.folders import (
    WORK_FOLDER,
    check_output,
    lock_output,
    staging_folder,
    write_json,
)
from tokenizer_training.store.provenance import PROVENANCE_FILE, Provenance, library_versions
from tokenizer_training.training.counting import count_pre_tokens
from tokenizer_training.training.jobs import automatic_size, check_job, jobs_for
from tokenizer_training.training.learning import TrainerInput
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.profiles import detect_profile
from tokenizer_training.training.recipe import TokenizerSpec
from tokenizer_training.training.saving import save_tokenizer
from tokenizer_training.training.workers import train_all

KIND = "tokenizers"


@dataclass(frozen=True)
class _Wanted:
    name: str
    recipe: TokenizerSpec
    size: int
    """0 for the word tokenizer, which has as many tokens as there are words."""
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
    """Train tokenizers on the pooled corpora, each into `out/ALGORITHM-SIZE`."""
    require_seed(seed)
    folder = Path(out).expanduser()
    check_output(folder, KIND, overwrite=overwrite)
    split = read_splits(corpora, reading, holding, progress)
    return train_tokenizers_on_splits(
        split, folder, options or TokenizerOptions(), seed, OverwritePolicy(overwrite), progress
    )


def train_tokenizers_on_splits(
    split: Splits,
    folder: Path,
    options: TokenizerOptions,
    seed: int,
    policy: OverwritePolicy,
    progress: Progress,
) -> TokenizersResult:
    sample = split.train.sample(int(options.sample_bytes), seed)
    is_sampled = sample.bytes < split.train.bytes
    if is_sampled:
        sizes = f"{format_bytes(sample.bytes)} of the {format_bytes(split.train.bytes)}"
        progress(
            Note(
                f"Tokenizers train on a random {sizes} of training text; --sample-bytes "
                "raises that."
            )
        )
    sampling = {"sample_bytes": options.sample_bytes, "seed": seed} if is_sampled else {}
    shared = Provenance(
        kind="tokenizer",
        settings={**split.settings, "sample_bytes": None, "seed": None, **sampling},
        sources=split.train.sources,
        libraries=library_versions("tokenizers"),
    )
    wanted = _wanted(options, sample, shared, progress)
    with lock_output(folder, KIND, overwrite=policy.overwrite):
        done = {
            w.name: load_finished(folder / w.name, w.provenance, TrainedTokenizer, policy)
            for w in wanted
        }
        if kept := [name for name, result in done.items() if result]:
            progress(Note(f"Already trained: {join_names(kept)}."))
        if missing := {(w.recipe, w.size): w for w in wanted if not done[w.name]}:
            jobs = _jobs(list(missing.values()), sample, progress)
            seen = ContaminationIndex.of(sample, split)
            progress(Step("Training tokenizers", 0, len(jobs)))
            trained: dict[tuple[TokenizerSpec, int], str] = {}
            for number, (job, by_size) in enumerate(train_all(jobs), 1):
                trained |= {(job.recipe, size): saved for size, saved in by_size.items()}
                progress(Step("Training tokenizers", number, len(jobs)))
            for key, one in missing.items():
                done[one.name] = _save(one, trained[key], sample, seen, folder, progress)
        write_json(folder / PROVENANCE_FILE, replace(shared, kind=KIND))
    tokenizers = [result for result in done.values() if result]
    for result in tokenizers:
        if result.vocab_size < (result.requested_vocab_size or 0):
            progress(
                Note(
                    f"{result.tokenizer} has only {result.vocab_size:,} tokens: "
                    f"{result.algorithm} finds no more in this corpus."
                )
            )
    return TokenizersResult(corpus=split_sizes(split), tokenizers=tokenizers)


def _wanted(
    options: TokenizerOptions, sample: Corpus, shared: Provenance, progress: Progress
) -> list[_Wanted]:
    profile = options.profile
    is_classic = options.style == "classic" or options.algorithm == ("word",)
    if not (profile or options.split_pattern or is_classic):
        # Its own seed, so that the profile does not hang on the user's.
        profile = detect_profile(
            [text for _, texts in sample.sample(300_000, 0).passages() for text in texts]
        )
        progress(Note(f"Profile: {profile}, detected (--profile overrides this)."))
    # A classic tokenizer starts from the corpus's own characters, and Chinese has thousands.
    is_open = options.style == "classic" and "auto" in options.vocab_size
    characters = (
        {character for _, texts in sample.passages() for character in {*"".join(texts)}}
        if is_open
        else ()
    )
    automatic = automatic_size(sample.bytes, len(characters))
    sizes = sorted({automatic if size == "auto" else int(size) for size in options.vocab_size})
    by_hand = [
        options.profile,
        options.split_pattern and "pattern",
        options.digits and f"digits-{options.digits}",
    ]
    wanted = []
    for algorithm in options.algorithm:
        is_word = algorithm == "word"
        recipe = TokenizerSpec(
            algorithm,
            "classic" if is_word else options.style or "lossless",
            options.profile if is_word else profile,
            options.split_pattern,
            options.digits,
            tuple(options.special_token),
            options.standardize and is_word,
        )
        for size in [0] if is_word else sizes:
            start = (
                ["word", recipe.standardize and "standardized"]
                if is_word
                else [algorithm, size, options.style]
            )
            name = "-".join(str(part) for part in [*start, *by_hand] if part)
            settings = {**asdict(recipe), "vocab_size": size or None, **shared.settings}
            wanted.append(_Wanted(name, recipe, size, replace(shared, settings=settings)))
    return wanted


def _jobs(missing: list[_Wanted], sample: Corpus, progress: Progress) -> list[TrainerInput]:
    counted: dict[str, Counter[str]] = {}
    jobs = []
    # WordPiece has the largest minimum, so a refusal names a size that suits them all.
    for recipe in sorted(
        dict.fromkeys(one.recipe for one in missing), key=lambda r: not r.continuation
    ):
        if recipe.splitting not in counted:
            progress(Step("Counting words"))
            texts = (text for batch in sample.dataset().iter(200) for text in batch["text"])
            counted[recipe.splitting] = count_pre_tokens(texts, recipe)
        sizes = [one.size for one in missing if one.recipe == recipe]
        check_job(recipe, counted[recipe.splitting], sizes)
        jobs += jobs_for(recipe, counted[recipe.splitting], sizes)
    # The slowest first, so that the others fill the time beside it.
    return sorted(jobs, key=lambda job: job.recipe.algorithm != "unigram")


def _save(
    wanted: _Wanted,
    saved: str,
    sample: Corpus,
    seen: ContaminationIndex,
    folder: Path,
    progress: Progress,
) -> TrainedTokenizer:
    recipe = wanted.recipe
    result = TrainedTokenizer(
        tokenizer=wanted.name,
        algorithm=recipe.algorithm,
        style=recipe.style,
        profile=recipe.profile,
        requested_vocab_size=wanted.size or None,
        vocab_size=Tokenizer.from_str(saved).get_vocab_size(),
        lossy=not recipe.is_lossless,
        trained_bytes=sample.bytes,
    )
    with staging_folder(folder / WORK_FOLDER) as written:
        save_tokenizer(written, saved, recipe.roles, recipe.special_token)
        seen.save(written)
        provenance = replace(wanted.provenance, result=msgspec.to_builtins(result))
        save_with_card(
            written, folder / wanted.name, provenance, tokenizer_card(provenance), progress
        )
    return result
