"""List the tokenizers that the options request, train them, and save each in its folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Tokenizer

from pipelines.models.chat import check_roles, load_chat_format
from pipelines.outputs import OutputFolder
from pipelines.reporting.mix import repetition_warnings
from pipelines.train_tokenizers.card import tokenizer_card
from pipelines.train_tokenizers.parity import ParallelText, sample_each_language
from pipelines.train_tokenizers.result import Parity, TrainedTokenizer
from tokenizer_training.analysis.parts import bytes_per_token_by_source
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, join_all, join_names
from tokenizer_training.held_out import mix as mixing
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.split import Splits
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress
from tokenizer_training.runtimes.portability import find_refusal, nearest_profile
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import load_result, save_result
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.store.upgrade import keeps_text_for_mix, takes_pad_token, tokenizer_name
from tokenizer_training.training import profiles
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import PAD, Algorithm
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.saving import save_tokenizer
from tokenizer_training.training.train import automatic_size, train_all

_MAX_MEASURED_BYTES = 2_000_000
_MIN_SIZE = 432  # This holds the bytes of any algorithm, and the usual special tokens.


@dataclass(frozen=True)
class TokenizerSpec:
    """One tokenizer that the options request."""

    algorithm: Algorithm
    size: int
    """0 for an algorithm that takes no vocabulary size."""
    provenance: Provenance
    chat_template: str | None
    allow_special: bool
    output: OutputFolder
    options: TokenizerOptions
    """The options that train this tokenizer alone."""
    parallel: ParallelText | None


class TokenizerJob:
    """A sample of the training text, and the tokenizers that are trained on it for one folder."""

    def __init__(
        self,
        splits: Splits,
        output: OutputFolder,
        options: TokenizerOptions,
        seed: int,
        progress: Progress,
    ) -> None:
        self.splits, self.output, self.progress, train = splits, output, progress, splits.train
        is_by_language = options.parity and not train.shares
        take = sample_each_language if is_by_language else mixing.sample_with_repeats
        self.sample = sample = take(train, max_bytes := int(options.sample_bytes), seed)
        sampling = {"sample_bytes": None, "seed": seed if train.shares else None}
        # A mix fills its shares only to the nearest passage, so its size does not show a limit.
        if (max_bytes if train.shares else sample.bytes) < train.bytes:
            sampling = {"sample_bytes": max_bytes, "seed": seed}
            share = f"{format_bytes(sample.bytes)} of the {format_bytes(train.bytes)}"
            advice = "--sample-bytes raises that."
            progress(Note(f"Tokenizers train on a random {share} of training text; {advice}"))
        self.mix = mixing.list_mix(train, (source.bytes for source in sample.by_source()))
        for warning in repetition_warnings(self.mix, "its rare words may become tokens"):
            progress(Note(warning))
        self.provenance = Provenance(
            kind="tokenizer",
            settings={**splits.settings, **sampling},
            sources=train.sources,
            libraries=library_versions("tokenizers"),
        )

    @cached_property
    def contamination(self) -> ContaminationIndex:
        """The index of the text that the tokenizers have seen."""
        return ContaminationIndex.of(self.sample, self.splits)

    def list_specs(self, options: TokenizerOptions) -> dict[str, TokenizerSpec]:
        """Return each tokenizer that the options request, by the name of its folder."""
        sample, provenance = self.sample, self.provenance
        chat = None if options.chat_template is None else load_chat_format(options.chat_template)
        classes = [ALGORITHMS[name] for name in options.algorithm]
        styles = [
            options.style if options.style in cls.styles else cls.styles[0] for cls in classes
        ]
        profile = options.profile
        marks = profiles.has_marks(text for _, texts in sample.passages() for text in texts)
        if "lossless" in styles and not (profile or options.split_pattern):
            profile = self._choose_profile(options, marks)
        parallel = None if options.parity is None else ParallelText(options.parity, sample)
        if parallel and profiles.PROFILES[profile or "text"].atoms:
            raise UserError(f"--parity is for languages, and {profile} is a profile for molecules.")
        shared_settings = {
            "chat_template": chat and fingerprint(chat.template),
            "allow_special": options.allow_special or None,
            **({"parity": parallel.fingerprint} if parallel else {}),
            **provenance.settings,
        }
        allow_special = bool(options.allow_special or options.special_token or options.reserved)
        sizes, specs = _vocab_sizes(options, sample), {}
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
                **({"reserved": options.reserved} if options.reserved else {}),
            }
            algorithm = cls(**chosen, chat_markers=chat.markers if chat else None, has_marks=marks)
            if refusal := find_refusal(algorithm, options.runtime):
                raise UserError(f"{refusal}. Leave out --profile and --split-pattern.")
            if chat:
                check_roles(chat, algorithm.roles, f"a {style} {cls.title} tokenizer")
            for size in sizes if cls.takes_vocab_size else [0]:
                settings = {"algorithm": cls.name, **chosen, "vocab_size": size or None}
                name = _folder_name(algorithm, size, options, self.output.path)
                name += f"-parity-{parallel.fingerprint[:6]}" if parallel else ""
                specs[name] = TokenizerSpec(
                    algorithm,
                    size,
                    replace(provenance, settings=settings | shared_settings),
                    chat.template if chat else None,
                    allow_special or bool(chat),
                    self.output.child(name, provenance.kind),
                    options.for_one(cls.name, size),
                    parallel,
                )
        return specs

    def train(
        self,
        specs: Mapping[str, TokenizerSpec],
        cache: Path | None,
        progress: Progress,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> dict[str, str]:
        """Return the `tokenizer.json` of each spec. Those in `cache` are not trained again."""
        algorithms, keys = {}, {}
        for name, spec in specs.items():
            adds_pad = self.output.overwrite or takes_pad_token(spec.output.path, bool(cache))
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
        lines = next((spec.parallel.steering for spec in missing.values() if spec.parallel), [])
        results = train_all(sizes, self.sample, progress, meanwhile, lines) if missing else {}
        for name, spec in missing.items():
            trained[name] = results[algorithms[name], spec.size]
            if cache:
                save_result(cache / f"tokenizer-{keys[name]}.json", keys[name], trained[name])
        return {name: trained[name] for name in specs}

    def save(self, spec: TokenizerSpec, tokenizer_json: str) -> TrainedTokenizer:
        """Save a trained tokenizer with its card and provenance, and return its description."""
        tokenizer = Tokenizer.from_str(tokenizer_json)
        algorithm = replace(spec.algorithm, adds_pad=tokenizer.token_to_id(PAD) is not None)
        result = TrainedTokenizer(
            tokenizer=spec.output.path.name,
            algorithm=algorithm.name,
            style=algorithm.style,
            profile=algorithm.profile,
            requested_vocab_size=spec.size or None,
            vocab_size=tokenizer.get_vocab_size(),
            lossy=not algorithm.is_lossless,
            trained_bytes=self.sample.bytes,
            keeps_marks=algorithm.widens_gpt2_pattern,
            special_tokens=algorithm.special_tokens,
            vocabulary_note=algorithm.describe_vocabulary(tokenizer),
            mix=self._measure_mix(tokenizer_json),
            parity=self._measure_parity(spec, tokenizer_json),
            cuts=self.sample.cuts,
        )
        saved = msgspec.to_builtins(result) | self.contamination.provenance_result
        with self.output.stage() as staged:
            save_tokenizer(
                staged,
                tokenizer_json,
                algorithm.roles,
                [t for t in algorithm.special_tokens if t not in algorithm.roles.values()],
                chat_template=spec.chat_template,
                allow_special=spec.allow_special,
            )
            self.contamination.save(staged)
            spec.output.save(staged, replace(spec.provenance, result=saved), tokenizer_card)
        return result

    def _measure_parity(self, spec: TokenizerSpec, tokenizer_json: str) -> Parity | None:
        if not spec.parallel:
            return None
        (plain,) = train_all({spec.algorithm: [spec.size]}, self.sample, self.progress).values()
        return spec.parallel.measure(tokenizer_json, plain)

    def _measure_mix(self, tokenizer_json: str) -> list[mixing.MixedCorpus] | None:
        """Add a tokenizer's bytes per token on each corpus's held-out text to the mix."""
        if not self.splits.validation.shares:
            return self.mix
        tokenizer = HFTokenizer.wrap("the tokenizer", Tokenizer.from_str(tokenizer_json), {})
        text = mixing.sample_held_out(self.splits.validation, _MAX_MEASURED_BYTES, 0)
        return mixing.with_scores(self.mix, text, bytes_per_token_by_source(text, tokenizer))

    def _choose_profile(self, options: TokenizerOptions, marks: bool) -> str:
        """Choose the profile that suits the sample, or each corpus of a mix, and the runtimes."""
        sample, is_mix = self.sample, self.splits.train.shares or options.parity
        corpora = [corpus for corpus in sample.by_source() if len(corpus)] if is_mix else [sample]
        # The seed is fixed, so that the profile does not depend on the user's.
        take = partial(Corpus.sample, max_bytes=profiles.DETECTION_BYTES, seed=0)
        found = [profiles.detect_profile(take(corpus).passage_texts()) for corpus in corpora]
        distinct, general = list(dict.fromkeys(found)), "text"
        if distinct[1:] and (self.output.overwrite or not keeps_text_for_mix(self.output.path)):
            general = profiles.general_profile(
                take(self.splits.train).passage_texts(), options.digits
            )
        profile = profiles.shared_profile(found, general)
        reason = f"which suits a mix of {join_names(distinct)}" if distinct[1:] else "detected"
        self.progress(Note(f"Profile: {profile}, {reason} (--profile overrides this)."))
        algorithm = BPE("lossless", profile, digits=options.digits, has_marks=marks)
        if (nearest := nearest_profile(algorithm, options.runtime)) != profile:
            self.progress(Note(f"--runtime rules that out, so the profile {nearest} is used."))
        return nearest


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
    while automatic < _MIN_SIZE + options.reserved + len(options.special_token):
        automatic *= 2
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
