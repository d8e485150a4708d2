"""Which text of a corpus is measured: the right side of it, less what any candidate saw."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.corpus.seen import RECORD_FILE, Seen
from tokenizer_training.corpus.split import DEFAULT_HOLDOUT, split_at
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.wording import byte_size, counted, listed

SPLITS = ("validation", "test", "train", "all")


@dataclass(frozen=True)
class Measured:
    text: Corpus
    split: str
    left_out_passages: int = 0
    """Of that split, because a candidate was trained on them."""
    remarks: Sequence[str] = ()
    training_side: Corpus | None = None
    """Where the text is a held-out side."""

    def other_text(self, corpus: Corpus) -> Corpus:
        """What a bigram or a compressor may read first. The other held-out side stays unread."""
        return (corpus if self.training_side is None else self.training_side).apart_from(self.text)


def text_to_measure(
    corpus: Corpus, records: Iterable[Seen | None], *, usual: str, asked: str | None
) -> Measured:
    """The `usual` side of a training corpus, or all of any other, less what any candidate saw."""
    if asked is not None:
        require_one_of("--split", asked, SPLITS)
    known = _distinct(records)
    holdouts = [record.holdout for record in known if record.was_split_from(corpus)]
    split = split_at(corpus, min(holdouts, default=DEFAULT_HOLDOUT))
    sides = {
        "validation": split.validation,
        "test": split.test,
        "train": split.train,
        "all": corpus,
    }
    name = asked or (usual if holdouts and len(sides[usual]) else "all")
    side = sides[name]
    seen = _seen_by_any(known, side)
    passages = len(side.where(seen))
    amount = f"{counted(passages, 'passage')} ({byte_size(side.where(seen).bytes)})"
    remarks = []
    if any(record.sources for record in known):
        remarks.append(
            f"A candidate is from the Hub or has lost its {RECORD_FILE}, so its training text is "
            "known only where the corpus is exactly as it was."
        )
    if not asked and name != "all":
        remarks.append(f"{corpus.name} was trained on, so only its {name} text is measured.")
    if asked in ("train", "all"):
        if passages:
            remarks.append(
                f"{corpus.name}: --split {asked} includes {amount} of training text, which "
                "flatters the figures."
            )
        text, passages = side, 0
    else:
        text = side.where(~seen)
        if passages:
            remarks.append(f"{corpus.name}: left out {amount} that a candidate was trained on.")
    if not len(text):
        reason = "a candidate was trained on all of it" if passages else f"it has no {name} text"
        raise UserError(
            f"Nothing of {corpus.name} is left to measure: {reason}. Give other text. "
            "With --split all, compare and score measure all of it regardless."
        )
    is_held_out = name in ("validation", "test")
    return Measured(text, name, passages, remarks, split.train if is_held_out else None)


def unseen_side(side: Corpus, name: str, records: Mapping[str, Seen | None]) -> Measured:
    """A held-out side of a command's own split, less what any candidate saw elsewhere."""
    seen = _seen_by_any(records.values(), side)
    if not len(text := side.where(~seen)):
        names = [one for one, record in records.items() if _seen_by_any([record], side).any()]
        raise UserError(
            f"All the {name} text of {side.name} went into training {listed(names)}. Train with "
            "text held out, or give --validation CORPUS."
        )
    left_out = len(side) - len(text)
    remark = (
        f"{side.name}: left out {counted(left_out, 'passage')} that a candidate was trained on."
    )
    return Measured(text, name, left_out, [remark] * bool(left_out))


def _seen_by_any(records: Iterable[Seen | None], corpus: Corpus) -> Mask:
    seen = np.zeros_like(corpus.selected)
    for record in _distinct(records):
        seen |= record.passages_in(corpus)
    return seen


def _distinct(records: Iterable[Seen | None]) -> list[Seen]:
    """Tokenizers that were trained together have one record between them."""
    by_content = {
        (r.trained.tobytes(), r.held_out.tobytes(), r.sources, r.holdout): r for r in records if r
    }
    return list(by_content.values())
