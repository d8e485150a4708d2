"""Measure a model against its base, whose vocabulary was another. Importing this loads torch."""

import time
from dataclasses import replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from pipelines.deriving.result import BeforeAfter
from pipelines.models import speed
from pipelines.models.base_model import BaseModel
from pipelines.models.device import best_device
from pipelines.models.loading import with_tokenizer
from pipelines.models.scoring import TextLoss, score_text
from pipelines.models.vectors import Embedder, can_embed, texts_to_embed
from tokenizer_training.analysis.intervals import Estimate, ratio_interval
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step

_MAX_CONTEXT, _NEIGHBOURS, _TEXTS_PER_NEIGHBOUR, _TIMED_CHARACTERS = 1024, 10, 5, 100
_MAX_SEARCHED_TEXTS = 2000  # The memory grows with its square.
_Vectors = NDArray[np.float32]


class Comparer:
    """A base in memory. What it gives for a text is computed once, and then remembered."""

    def __init__(self, base: BaseModel, model: Any, progress: Progress) -> None:
        self.base, self.model, self.progress = base, model.to(best_device()).eval(), progress
        self.has_vectors = not base.summary.is_causal and can_embed(model)
        self._losses, self._vectors = dict[Corpus, TextLoss](), dict[Corpus, _Vectors]()

    @cached_property
    def embedder(self) -> Embedder:
        """How its vectors are made."""
        return Embedder.of(self.base, self.progress)

    def compare(
        self,
        held_out: EvalText,
        model: Any,
        tokenizer: HFTokenizer,
        old_ids: list[int] | None = None,
    ) -> BeforeAfter:
        """Compare the tokens, and the bits per byte or the vectors.

        With `old_ids`, the model has those rows and the base's other weights, so that only text
        with other tokens has to be embedded.
        """
        base, text = self.base, held_out.text
        context = self.embedder.max_tokens if self.has_vectors else base.summary.context
        counted = BeforeAfter.count(base.tokenizer, tokenizer, held_out, context)
        if base.summary.is_causal:
            if text not in self._losses:
                self._losses[text] = score_held_out(
                    self.model, base.tokenizer, text, base, self.progress
                )
            loss = score_held_out(model, tokenizer, text, base, self.progress)
            return with_losses(counted, self._losses[text], loss)
        if not (self.has_vectors and (texts := texts_to_embed(text))):
            return counted
        self.progress(Step(f"Embedding {text.name}"))
        old, new = (self.embedder.encode(each, texts) for each in (base.tokenizer, tokenizer))
        if text not in self._vectors:
            self._vectors[text] = self.embedder.embed(self.model, old)
        changed = [
            i for i, row in enumerate(new) if not old_ids or [old_ids[t] for t in row] != old[i]
        ]
        after = self._vectors[text].copy()
        if changed:
            after[changed] = self.embedder.embed(model, [new[i] for i in changed])
        return _with_vectors(counted, self._vectors[text], after)

    def time(
        self, counted: BeforeAfter, text: Corpus, model: Any, tokenizer: HFTokenizer
    ) -> BeforeAfter:
        """Add how fast the two models write, or embed, such text."""
        self.progress(Step("Timing"))
        pairs = (self.model, self.base.tokenizer), (model, tokenizer)
        if self.base.summary.is_causal:
            tokens = counted.tokens_before, counted.tokens_after
            before, after = (np.full(speed.BATCH_SIZE, counted.bytes / count) for count in tokens)
            seconds = speed.time_steps(*(with_tokenizer(*pair) for pair in pairs))
            return with_speeds(counted, before, after, seconds)
        if counted.cosine is None:
            return counted
        # One batch is too little text to be typical, so both get the same number of tokens.
        lines = [each[:_TIMED_CHARACTERS] for each in texts_to_embed(text)[: speed.BATCH_SIZE]]
        rows = self.embedder.encode(tokenizer, lines)

        def time_batch(index: int) -> float:
            started = time.perf_counter()
            self.embedder.embed(pairs[index][0], rows)
            return time.perf_counter() - started

        length = sum(map(len, rows)) / speed.BATCH_SIZE
        tokens = counted.tokens_before, counted.tokens_after
        before, after = (np.full(speed.BATCH_SIZE, length * counted.bytes / n) for n in tokens)
        return with_speeds(counted, before, after, speed.time_in_turns(time_batch))


def score_held_out(
    model: Any, tokenizer: HFTokenizer, text: Corpus, base: BaseModel, progress: Progress
) -> TextLoss:
    """Return a causal model's loss, in windows that do not overlap."""
    context = min(base.summary.context, _MAX_CONTEXT)
    loss = score_text(model, tokenizer, text, context, context, progress=progress)
    return replace(loss, is_lossless=loss.is_lossless or keeps_text(tokenizer, text))


def keeps_text(tokenizer: HFTokenizer, text: Corpus) -> bool:
    """Tell whether decoding at most normalizes to NFC, as Qwen's does, which no reader can see."""
    chunks = list(text.chunks())
    return not tokenizer.is_lossy_by_design and all(
        normalize("NFC", encoded.decoded) == normalize("NFC", chunk.text)
        for chunk, encoded in zip(chunks, tokenizer.encode_chunks(chunks), strict=True)
    )


def with_losses(counted: BeforeAfter, old: TextLoss, new: TextLoss) -> BeforeAfter:
    """Add the two models' bits per byte."""
    intervals = [
        ratio_interval(loss.part_bits, loss.part_bytes) if loss.is_lossless else None
        for loss in (old, new)
    ]
    change = Estimate.of(new.part_bits, new.part_bytes) - Estimate.of(old.part_bits, old.part_bytes)
    return replace(
        counted,
        bits_per_byte_before=old.bits_per_byte,
        bits_per_byte_after=new.bits_per_byte,
        interval_before=intervals[0],
        interval_after=intervals[1],
        change_interval=change.interval if all(intervals) else None,
    )


def with_speeds(
    counted: BeforeAfter, before: speed.Floats, after: speed.Floats, seconds: speed.Floats
) -> BeforeAfter:
    """Add the two models' speeds, from the bytes in each row of a step and the steps' times."""
    if not (speeds := speed.compare_speeds(before, after, seconds)):
        return counted
    return replace(
        counted,
        bytes_per_second_before=speeds.before,
        bytes_per_second_after=speeds.after,
        speed_change_interval=speeds.interval,
    )


def _with_vectors(counted: BeforeAfter, before: _Vectors, after: _Vectors) -> BeforeAfter:
    count = len(before)
    cosine = Estimate.of(np.einsum("ij,ij->i", before, after, dtype=float), np.ones(count, int))
    total = before.sum(0, dtype=float)
    kept = None
    if neighbours := min(_NEIGHBOURS, count // _TEXTS_PER_NEIGHBOUR):
        old, new = (
            _nearest(vectors[:: 1 + count // _MAX_SEARCHED_TEXTS], neighbours)
            for vectors in (before, after)
        )
        kept = float((old[:, :, None] == new[:, None, :]).any(2).mean())
    return replace(
        counted,
        cosine=cosine.value,
        cosine_interval=cosine.interval,
        unrelated_cosine=float(total @ total - count) / (count * (count - 1) or 1),
        neighbours_kept=kept,
    )


def _nearest(vectors: _Vectors, count: int) -> NDArray[np.intp]:
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -np.inf)
    return np.argpartition(-similarities, count)[:, :count]
