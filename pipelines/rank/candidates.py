"""Which tokenizers a model can fairly be trained on, and the text that all are scored on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipelines.gpt.training.planning import TokenEstimate
from tokenizer_training.corpus.contamination import EvalText, decontaminate
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.split import Splits
from tokenizer_training.errors import UserError
from tokenizer_training.loading.base import BaseTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step

# With more, the seeds would still decide the interval, and scoring would take the training's time.
SCORED_BYTES = 120_000
_CHECKED_BYTES = 200_000


@dataclass(frozen=True)
class Candidates:
    splits: Splits
    held_out: EvalText
    tokenizers: dict[str, HFTokenizer]
    texts: dict[str, TokenEstimate]
    """The training text, as each of them sees it."""
    excluded: dict[str, str]
    """With the reason."""


def select_candidates(
    splits: Splits, split: str, candidates: Sequence[BaseTokenizer], seed: int, progress: Progress
) -> Candidates:
    progress(Step("Checking the tokenizers"))
    held_out = _held_out(splits, split, candidates, seed)
    for note in held_out.notes:
        progress(Note(note))
    checked = held_out.text, splits.train.sample(_CHECKED_BYTES, 0)
    tokenizers, excluded = {}, {}
    for one in candidates:
        if not isinstance(one, HFTokenizer):
            excluded[one.name] = "It is for show and compare only."
        elif one.is_lossy_by_design or not all(_is_exact(one, text) for text in checked):
            excluded[one.name] = (
                "Lossy: text that it drops or changes would cost its model no bits."
            )
        else:
            # The record of what it has seen is large, and the workers have no use for it.
            tokenizers[one.name] = replace(one.with_eos_token(), contamination=None)
    if not tokenizers:
        reasons = " ".join(f"{name}: {reason}" for name, reason in excluded.items())
        raise UserError(f"No tokenizer can be ranked. {reasons} Give a lossless one with -t.")
    texts = {name: TokenEstimate.of(splits.train, one) for name, one in tokenizers.items()}
    return Candidates(splits, held_out, tokenizers, texts, excluded)


def _held_out(
    splits: Splits, split: str, candidates: Sequence[BaseTokenizer], seed: int
) -> EvalText:
    side = splits.test if split == "test" else splits.validation
    if not len(side):
        raise UserError(
            f"rank needs {split} text, and there is none. Give a --holdout above 0, or "
            "--validation CORPUS."
        )
    unseen = decontaminate(side, split, {one.name: one.contamination for one in candidates})
    return replace(unseen, text=unseen.text.sample(SCORED_BYTES, seed))


def _is_exact(tokenizer: HFTokenizer, text: Corpus) -> bool:
    encoded = tokenizer.encode_chunks(list(text.chunks()), with_spans=False)
    return all(one.is_exact for one in encoded)
