"""Which tokenizers a model can fairly be trained on, and the text that all are scored on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipelines.gpt.planning import TextFacts
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.measured import Measured, unseen_side
from tokenizer_training.corpus.split import Split
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.loading.protocols import Segmenter
from tokenizer_training.progress import Note, Progress, Step

# With more, the seeds would still decide the interval, and scoring would take the training's time.
SCORED_BYTES = 120_000
_CHECKED_BYTES = 200_000


@dataclass(frozen=True)
class Field:
    sides: Split
    held_out: Measured
    tokenizers: dict[str, HuggingFaceCodec]
    texts: dict[str, TextFacts]
    """The training text, as each of them sees it."""
    excluded: dict[str, str]
    """With the reason."""


def admit(
    sides: Split, split: str, candidates: Sequence[Segmenter], seed: int, progress: Progress
) -> Field:
    progress(Step("Checking the tokenizers"))
    held_out = _held_out(sides, split, candidates, seed)
    for remark in held_out.remarks:
        progress(Note(remark))
    checked = held_out.text, sides.train.sample(_CHECKED_BYTES, 0)
    tokenizers, excluded = {}, {}
    for one in candidates:
        if not isinstance(one, HuggingFaceCodec):
            excluded[one.name] = "It is for show and compare only."
        elif one.is_lossy_by_design or not all(_is_exact(one, text) for text in checked):
            excluded[one.name] = (
                "Lossy: text that it drops or changes would cost its model no bits."
            )
        else:
            # The record of what it has seen is large, and the workers have no use for it.
            tokenizers[one.name] = replace(one.with_end_token(), seen=None)
    if not tokenizers:
        reasons = " ".join(f"{name}: {reason}" for name, reason in excluded.items())
        raise UserError(f"No tokenizer can be ranked. {reasons} Give a lossless one with -t.")
    texts = {name: TextFacts.of(sides.train, one) for name, one in tokenizers.items()}
    return Field(sides, held_out, tokenizers, texts, excluded)


def _held_out(sides: Split, split: str, candidates: Sequence[Segmenter], seed: int) -> Measured:
    side = sides.test if split == "test" else sides.validation
    if not len(side):
        raise UserError(
            f"rank needs {split} text, and there is none. Give a --holdout above 0, or "
            "--validation CORPUS."
        )
    unseen = unseen_side(side, split, {one.name: one.seen for one in candidates})
    return replace(unseen, text=unseen.text.sample(SCORED_BYTES, seed))


def _is_exact(tokenizer: HuggingFaceCodec, text: Corpus) -> bool:
    encoded = tokenizer.encode_stretches(list(text.stretches()), with_spans=False)
    return all(one.is_exact for one in encoded)
