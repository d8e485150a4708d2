"""Resolve the inputs of `extend`: its base, its budget, and the text to learn from and measure."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.deriving.original import Original, find_original
from pipelines.models.files import GENERATION_CONFIG_FILE, read_model_config
from pipelines.training.options import Budget
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.files import read_lines
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.editing.extension import find_phrase_obstacle
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.eval_text import EvalText, decontaminate, select_eval_text
from tokenizer_training.held_out.split import Splits, split_corpus, without_text_of
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.runtimes.portability import LLAMA_CPP, find_obstacles

DEFAULT_MINUTES = 5
_MAX_ADDED = 500_000
_GENERAL_CORPUS = "builtin:python-docs"
# Counts from more text than this hardly change which tokens are added.
_SAMPLE_BYTES = 16_000_000
_TIMESTAMP_NOTE = (
    "Whisper's pipeline takes every id after its vocabulary for a timestamp. Once you have trained "
    "the new tokens, call generate without timestamps, and decode with the tokenizer."
)


@dataclass(frozen=True)
class Extendable(Original):
    """The BASE argument, with what may change about it."""

    may_widen: bool = True
    """Whether the user lets its pre-tokenizer be widened to keep combining marks."""
    phrases: bool = False
    """Whether the user lets new tokens span words."""
    for_llama_cpp: bool = False
    """Whether the result must keep to what llama.cpp can express."""

    @property
    def may_change_rules(self) -> bool:
        """Whether the user allows another pre-tokenizer, and `transformers` would use it."""
        is_imposed = self.tokenizer.needs_its_class or bool(
            self.base and not self.base.keeps_pre_tokenizer
        )
        return self.may_widen and not is_imposed

    def require_runtime(self, tokenizer: HFTokenizer) -> None:
        """Raise if it is for llama.cpp, and that cannot express this tokenizer."""
        if self.for_llama_cpp and (obstacle := find_obstacles(tokenizer)[LLAMA_CPP]):
            raise UserError(
                f"{tokenizer.name} cannot be extended for {LLAMA_CPP}, because {obstacle}. Leave "
                "out --runtime."
            )

    @property
    def phrase_obstacle(self) -> str | None:
        """Why its new tokens cannot span words, if they cannot."""
        if self.for_llama_cpp:
            return "llama.cpp has no pattern that lets tokens span words"
        if not self.may_widen:
            return "they need another pre-tokenizer, which --keep-pre-tokenizer rules out"
        if not self.may_change_rules:
            return "transformers imposes its own pre-tokenizer on it, which cuts between words"
        return find_phrase_obstacle(self.tokenizer)


@dataclass(frozen=True)
class Texts:
    """The corpus's splits, and the parts of them that `extend` uses."""

    splits: Splits
    sample: Corpus
    """The training text that new tokens are learned from."""
    contamination: ContaminationIndex
    """The record of that sample, and of what the base was trained on."""
    held_out: tuple[EvalText, EvalText]
    """The domain's text and the general text, of which nothing was trained on."""


def parse_add(add: int | str) -> int | None:
    """Return the number of tokens that `--add` asks for, or None for `auto`."""
    text = str(add).strip().lower()
    if text == "auto":
        return None
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= _MAX_ADDED):
        raise UserError(f"--add takes auto or a whole number from 1 to {_MAX_ADDED}, not {add!r}.")
    return int(text)


def read_terms(tokens: str | os.PathLike[str] | Sequence[str]) -> list[str]:
    """Return each distinct term of a file's lines, or of a list."""
    lines = read_lines(Path(tokens)) if isinstance(tokens, str | os.PathLike) else tokens
    if not (terms := [*dict.fromkeys(filter(None, map(str.strip, lines)))]):
        raise UserError("--tokens has no terms. Give a file with one on each line.")
    return terms


def terms_as_splits(terms: Sequence[str]) -> Splits:
    """Let the terms stand for the domain's text, if there is no corpus."""
    (corpus,) = read_corpora([{"the list": list(terms)}], None, silent)
    return split_corpus(corpus, 0)


def parse_budget(minutes: float | None, steps: int | None, epochs: float | None) -> Budget | None:
    """Return how long to train, or None for `--minutes 0`."""
    if steps is None and epochs is None:
        if minutes is not None and minutes < 0:
            raise UserError(f"--minutes must be 0 or more, not {minutes:g}.")
        return None if minutes == 0 else Budget(minutes=minutes or DEFAULT_MINUTES)
    return Budget(minutes=minutes, steps=steps, epochs=epochs)


def require_exportable_model(source: Extendable) -> None:
    """Raise if it is for llama.cpp, and `export` would refuse its weights."""
    if source.for_llama_cpp and source.base:
        from pipelines.models.gguf_families import find_model_obstacle

        if obstacle := find_model_obstacle(source.base.location):
            raise UserError(
                f"{source.tokenizer.name} cannot be extended for {LLAMA_CPP}, because {obstacle}. "
                "Leave out --runtime, and give --keep-pre-tokenizer to keep its pattern."
            )


def find_extendable(
    argument: TokenizerLike, tokenizer_only: bool, scratch: Path, progress: Progress
) -> Extendable:
    """Find the base, and refuse a model that cannot take new tokens."""
    source = Extendable(**vars(find_original(argument, tokenizer_only, scratch, progress)))
    if base := source.base:
        if not base.can_grow:
            raise base.fixed_ids_error()
        if "no_timestamps_token_id" in read_model_config(base.location, GENERATION_CONFIG_FILE):
            progress(Note(_TIMESTAMP_NOTE))
    return source


def choose_texts(
    source: Extendable,
    splits: Splits,
    general: CorpusLike | None,
    reading: ReadOptions | None,
    seed: int,
    progress: Progress,
) -> Texts:
    """Sample the training text, and choose held-out text from the domain and the general corpus."""
    if (sample := splits.train.sample(_SAMPLE_BYTES, seed)) is not splits.train:
        progress(Note(f"New tokens are learned from a random {format_bytes(sample.bytes)}."))
    earlier, index = source.tokenizer.contamination, ContaminationIndex.of(sample, splits)
    domain = EvalText(splits.train, "all")  # Only a list of terms has no held-out text.
    if len(splits.as_assigned(splits.final_split)):
        domain = decontaminate(splits, splits.final_split, {source.tokenizer.name: earlier})
    if general is None:
        (corpus,) = read_corpora([_GENERAL_CORPUS], None, silent)
    else:
        (corpus,) = read_corpora([general], reading, progress)
    indexes = [earlier, index]
    other = select_eval_text(corpus, indexes, default_split="test", requested_split=None)
    if len(unseen := without_text_of(other.text, splits.train)):  # The index has only the sample.
        other = replace(other, text=unseen)
    for note in (*domain.notes, *other.notes):
        progress(Note(note))
    size = source.measured_bytes
    domain, other = (replace(text, text=text.text.sample(size, 0)) for text in (domain, other))
    return Texts(splits, sample, index.union(earlier), (domain, other))
