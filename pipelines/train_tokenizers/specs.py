"""List the tokenizers that the options request, train them, and save each in its folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Tokenizer

from pipelines.models.chat import check_roles, load_chat_format
from pipelines.outputs import OutputFolder
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_all, join_names
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.mix import MixedCorpus
from tokenizer_training.progress import Note, Progress
from tokenizer_training.runtimes.byte_level import UnsupportedError
from tokenizer_training.runtimes.portability import RUNTIMES
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import load_result, save_result
from tokenizer_training.store.provenance import Provenance, read_provenance
from tokenizer_training.store.upgrade import lacks_pad_tokens, tokenizer_name
from tokenizer_training.training import profiles
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import PAD, Algorithm
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.saving import save_tokenizer
from tokenizer_training.training.train import automatic_size, train_all


@dataclass(frozen=True)
class TokenizerSpec:
    """One tokenizer that the options request."""

    algorithm: Algorithm
    size: int
    """0 for an algorithm that takes no vocabulary size."""
    provenance: Provenance
    chat_template: str | None
    allow_special: bool
    folder: Path
    is_among_unpadded: bool
    """Whether it goes on with stored tokenizers that have no pad token."""


def list_specs(
    options: TokenizerOptions,
    sample: Corpus,
    provenance: Provenance,
    output: OutputFolder,
    progress: Progress,
) -> dict[str, TokenizerSpec]:
    """Return each tokenizer that the options request, by the name of its folder in `output`."""
    chat = None if options.chat_template is None else load_chat_format(options.chat_template)
    classes = [ALGORITHMS[name] for name in options.algorithm]
    styles = [options.style if options.style in cls.styles else cls.styles[0] for cls in classes]
    profile = options.profile
    if "lossless" in styles and not (profile or options.split_pattern):
        profile = _detect_profile(sample, bool(provenance.settings.get("mix")), progress)
    marks = profiles.has_marks(text for _, texts in sample.passages() for text in texts)
    if options.runtime and profile and not options.profile:
        profile = _profile_for_runtime(profile, marks, options.runtime, progress)
    shared_settings = {
        "chat_template": chat and fingerprint(chat.template),
        "allow_special": options.allow_special or None,
        **provenance.settings,
    }
    allow_special = bool(options.allow_special or options.special_token or chat)
    sizes, specs = _vocab_sizes(options, sample), {}
    is_among_unpadded = not output.overwrite and lacks_pad_tokens(output.path)
    for cls, style in zip(classes, styles, strict=True):
        _check_domain(cls, profile)
        chosen: dict[str, Any] = {
            "style": style,
            "profile": profile if style == "lossless" else options.profile,
            "split_pattern": options.split_pattern,
            "digits": options.digits,
            "special_token": tuple(options.special_token),
            "standardize": options.standardize and cls.can_standardize,
            "pad_token": options.pad_token,
        }
        algorithm = cls(**chosen, chat_markers=chat.markers if chat else None, has_marks=marks)
        if options.runtime:
            _require_runtime(algorithm, options.runtime)
        if chat:
            check_roles(chat, algorithm.roles, f"a {style} {cls.title} tokenizer")
        for size in sizes if cls.takes_vocab_size else [0]:
            settings = {"algorithm": cls.name, **chosen, "vocab_size": size or None}
            name = _folder_name(algorithm, size, options, output.path)
            specs[name] = TokenizerSpec(
                algorithm,
                size,
                replace(provenance, settings=settings | shared_settings),
                chat.template if chat else None,
                allow_special,
                output.path / name,
                is_among_unpadded,
            )
    return specs


def _detect_profile(sample: Corpus, is_mix: bool, progress: Progress) -> str:
    """Detect the profile of the sample, or one that suits each corpus of a mix."""
    corpora = [corpus for corpus in sample.by_source() if len(corpus)] if is_mix else [sample]
    # The seed is fixed, so that the profile does not depend on the user's.
    samples = (corpus.sample(profiles.DETECTION_BYTES, 0) for corpus in corpora)
    found = [profiles.detect_profile(text.passage_texts()) for text in samples]
    profile, distinct = profiles.shared_profile(found), list(dict.fromkeys(found))
    reason = f"which suits a mix of {join_names(distinct)}" if len(distinct) > 1 else "detected"
    progress(Note(f"Profile: {profile}, {reason} (--profile overrides this)."))
    return profile


def _profile_for_runtime(detected: str, marks: bool, runtime: str, progress: Progress) -> str:
    if (profile := RUNTIMES[runtime].choose_profile(detected, marks)) != detected:
        progress(Note(f"{runtime} lacks that pre-tokenizer, so the profile {profile} is used."))
    return profile


def _require_runtime(algorithm: Algorithm, runtime: str) -> None:
    try:
        RUNTIMES[runtime].express_pre_tokenizer(algorithm.pre_tokenizer())
    except UnsupportedError as error:
        raise UserError(
            f"{runtime} could not use this tokenizer, because {error}. Leave out --profile, "
            "--split-pattern and --digits, or give only --profile qwen35, which keeps digits apart."
        ) from None


def _check_domain(algorithm: type[Algorithm], profile: str | None) -> None:
    if algorithm.domains and profile not in algorithm.domains:
        domains = join_all(algorithm.domains, "or")
        found = f"but the profile is {profile}" if profile else "and takes no --split-pattern"
        raise UserError(
            f"--algorithm {algorithm.name} is for {domains}, {found}. Choose another algorithm, "
            f"or give --profile {domains}."
        )


def _vocab_sizes(options: TokenizerOptions, sample: Corpus) -> list[int]:
    characters: set[str] = set()
    if options.style == "classic" and "auto" in options.vocab_size:
        # A classic tokenizer starts from the corpus's own characters, and Chinese has thousands.
        for _, texts in sample.passages():
            characters.update(*texts)
    automatic = automatic_size(sample.bytes, len(characters))
    return sorted({automatic if size == "auto" else int(size) for size in options.vocab_size})


def _folder_name(algorithm: Algorithm, size: int, options: TokenizerOptions, folder: Path) -> str:
    """Name a tokenizer by its algorithm and size, and by each setting that the user chose."""
    chosen = [
        len(algorithm.styles) > 1 and options.style,
        algorithm.standardize and "standardized",
        options.profile,
        options.split_pattern and f"pattern-{fingerprint(options.split_pattern)[:6]}",
        options.digits and f"digits-{options.digits}",
    ]
    name = "-".join(str(part) for part in [algorithm.name, size, *chosen] if part)
    return tokenizer_name(folder, name, options.split_pattern)


def train_specs(
    specs: Mapping[str, TokenizerSpec],
    sample: Corpus,
    cache: Path | None,
    progress: Progress,
    meanwhile: Callable[[], object] = lambda: None,
) -> dict[str, str]:
    """Return the `tokenizer.json` of each spec. Those in `cache` are not trained again."""
    algorithms, keys = {}, {}
    for name, spec in specs.items():
        # A stored tokenizer keeps its ids, and a stored search its candidates and so its choice.
        adds_pad = not (spec.is_among_unpadded and (cache or read_provenance(spec.folder)))
        algorithms[name] = replace(spec.algorithm, adds_pad=adds_pad)
        keys[name] = fingerprint(spec.provenance, *([PAD] if adds_pad else []))
    trained = {
        name: json
        for name, key in keys.items()
        if cache and (json := load_result(cache / f"tokenizer-{key}.json", key, str))
    }
    missing = {name: spec for name, spec in specs.items() if name not in trained}
    sizes: dict[Algorithm, list[int]] = {}
    for name, spec in missing.items():
        sizes.setdefault(algorithms[name], []).append(spec.size)
    results = train_all(sizes, sample, progress, meanwhile) if missing else {}
    for name, spec in missing.items():
        trained[name] = results[algorithms[name], spec.size]
        if cache:
            save_result(cache / f"tokenizer-{keys[name]}.json", keys[name], trained[name])
    return {name: trained[name] for name in specs}


def save_tokenizer_folder(
    spec: TokenizerSpec,
    tokenizer_json: str,
    sample: Corpus,
    mix: list[MixedCorpus] | None,
    contamination: ContaminationIndex,
    staged: Path,
    output: OutputFolder,
) -> TrainedTokenizer:
    """Save a trained tokenizer with its card and provenance, and return its description."""
    tokenizer = Tokenizer.from_str(tokenizer_json)
    algorithm = replace(spec.algorithm, adds_pad=tokenizer.token_to_id(PAD) is not None)
    result = TrainedTokenizer(
        tokenizer=output.path.name,
        algorithm=algorithm.name,
        style=algorithm.style,
        profile=algorithm.profile,
        requested_vocab_size=spec.size or None,
        vocab_size=tokenizer.get_vocab_size(),
        lossy=not algorithm.is_lossless,
        trained_bytes=sample.bytes,
        keeps_marks=algorithm.widens_gpt2_pattern,
        special_tokens=algorithm.special_tokens,
        vocabulary_note=algorithm.describe_vocabulary(tokenizer),
        mix=mix,
        cuts=sample.cuts,
    )
    saved = msgspec.to_builtins(result) | contamination.provenance_result
    provenance = replace(spec.provenance, result=saved)
    save_tokenizer(
        staged,
        tokenizer_json,
        algorithm.roles,
        [token for token in algorithm.special_tokens if token not in algorithm.roles.values()],
        chat_template=spec.chat_template,
        allow_special=spec.allow_special,
    )
    contamination.save(staged)
    output.save(staged, provenance, tokenizer_card)
    return result
