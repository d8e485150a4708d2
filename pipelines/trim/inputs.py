"""Resolve the inputs of `trim`: the size, the texts, and the tokens that must stay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from pipelines.deriving.original import Original
from pipelines.models.chat import template_texts
from pipelines.models.files import EMBEDDING_CONFIG_FILE, read_model_config
from tokenizer_training.corpus.corpus import Corpus, concat_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, join_names
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.eval_text import EvalText, decontaminate
from tokenizer_training.held_out.split import HoldoutOptions, Splits, read_splits
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.provenance import read_provenance

_SAMPLE_BYTES, _MIN_BYTES = 16_000_000, 1000
# The cost comes from a few rare tokens, so the size that is kept is measured on more text.
_TEST_PER_VALIDATION = 4
# More arguments than this are taken for the files of one corpus.
_MAX_SEPARATE_CORPORA = 8


@dataclass(frozen=True)
class Texts:
    """The text that chooses the tokens, and the text that judges the choice."""

    splits: Splits
    general: Splits | None
    samples: list[Corpus]
    """Training text of each corpus. A small corpus counts as much as a large one."""
    validation: list[EvalText]
    test: list[EvalText]
    contamination: ContaminationIndex


def parse_keep(keep: int | str) -> int | None:
    """Return the number of tokens that `--keep` asks for, or None for `auto`."""
    if (text := str(keep).strip().lower()) == "auto":
        return None
    if not (text.isascii() and text.isdigit()):
        raise UserError(f"--keep takes auto or a number of tokens, such as 32000, not {keep!r}.")
    return int(text)


def read_texts(
    source: Original,
    corpora: Sequence[CorpusLike],
    general: CorpusLike | None,
    reading: ReadOptions | None,
    holding: HoldoutOptions | None,
    seed: int,
    progress: Progress,
) -> Texts:
    """Read and split the corpora, and refuse them if too little is held out to judge by."""
    splits = read_splits(corpora, reading, holding, progress, min_bytes=_MIN_BYTES)
    if not len(splits.as_assigned("validation")):
        raise UserError("trim measures on held-out text. Raise --holdout, or give --validation.")
    for text in (splits.train, splits.as_assigned("validation")):  # --validation may have given it.
        if text.bytes < _MIN_BYTES:
            raise UserError(
                f"{text.name} is too small to judge by: it has {format_bytes(text.bytes)}, and "
                f"needs at least {format_bytes(_MIN_BYTES)}. Add text."
            )
    other = None
    if general is not None:
        other = read_splits([general], reading, None, progress, min_bytes=_MIN_BYTES)
    if len(splits.train.stored) > _MAX_SEPARATE_CORPORA:
        progress(
            Note(f"Over {_MAX_SEPARATE_CORPORA} corpora are pooled, so each counts by its size.")
        )
    samples, validation, test = list[Corpus](), list[EvalText](), list[EvalText]()
    index = source.tokenizer.contamination
    for each in filter(None, [splits, other]):
        used = [text.sample(_SAMPLE_BYTES, seed) for text in _by_corpus(each.train)]
        samples += used
        for text, sample in zip(_by_corpus(each.train), used, strict=True):
            if len(sample) < len(text):
                progress(
                    Note(f"{text.name}: a random {format_bytes(sample.bytes)} chooses tokens.")
                )
        validation += _held_out(source, each, "validation", 1, progress)
        test += _held_out(source, each, each.final_split, _TEST_PER_VALIDATION, progress)
        index = ContaminationIndex.of(concat_corpora(used), each).union(index)
    names = {each.text.name for each in test}
    unmeasured = join_names(sample.name for sample in samples if sample.name not in names)
    if unmeasured and not splits.has_separate_validation:
        progress(Note(f"Too little of {unmeasured} is held out, so it is not measured."))
    assert index is not None
    return Texts(splits, other, samples, validation, test, index)


def _by_corpus(text: Corpus) -> list[Corpus]:
    is_several = len(text.stored) <= _MAX_SEPARATE_CORPORA
    return [each for each in (text.by_source() if is_several else [text]) if len(each)]


def _held_out(
    source: Original, splits: Splits, name: str, times: int, progress: Progress
) -> list[EvalText]:
    held_out = decontaminate(splits, name, {source.tokenizer.name: source.tokenizer.contamination})
    for note in held_out.notes:
        progress(Note(note))
    texts = _by_corpus(held_out.text)
    return [replace(held_out, text=text.sample(times * source.measured_bytes, 0)) for text in texts]


def pinned_ids(source: Original) -> set[int]:
    """Return the ids of the chat template, the model's prompts and settings, and listed terms."""
    texts, ids = template_texts(source.tokenizer), set[int]()
    if base := source.base:
        from pipelines.models.derived import ids_in_settings

        ids = ids_in_settings(base)
        prompts = read_model_config(base.location, EMBEDDING_CONFIG_FILE).get("prompts") or {}
        tasks = read_model_config(base.location).get("task_specific_params") or {}
        texts += [*prompts.values(), *(task.get("prefix") for task in tasks.values())]
    made = read_provenance(Path(source.files)) if source.files else None
    if made and made.result.get("terms"):  # The user listed these, so no corpus need have them.
        ids.update(range(made.result["base_vocab_size"], source.tokenizer.vocab_size))
    rows = source.tokenizer.encode([*filter(None, texts)], allow_special=True)
    return ids | {*chain.from_iterable(rows)}
