"""Compute the metrics that cover a whole text, in constant memory."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.compare.options import MetricOptions
from tokenizer_training.analysis.intervals import DEFAULT_BLOCKS, Interval, ratio_interval
from tokenizer_training.analysis.parts import assign_parts, weight_by_share
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer
from tokenizer_training.progress import Progress, Step

RARE_BELOW_COUNT = 5
# In a larger text no chunk is longer than a block, so none needs cutting into parts.
_MAX_BYTES_IN_PARTS = 3_000_000
# Every batch ends with cores waiting for its last chunk, so a large batch wastes less time.
_BATCH_CHARACTERS = 1_500_000


class TokenCounts:
    """The totals of one tokenizer's output on a text, in contiguous blocks for intervals.

    The blocks have equal numbers of bytes. With `by_document` they have equal numbers of
    documents instead, so that they match the blocks of a translation.
    """

    def __init__(
        self, tokenizer: AbstractTokenizer, text: Corpus, progress: Progress, *, by_document: bool
    ) -> None:
        self.tokenizer, self._by_document = tokenizer, by_document
        self._total, self._done = max(1, text.documents if by_document else text.bytes), 0
        has_long_document = bool(text.is_from_long_document[text.selected].any())
        self._in_parts = has_long_document and not by_document and text.bytes < _MAX_BYTES_IN_PARTS
        self.tokens = self.bytes = self.chunks = self.characters = self.round_trips = 0
        self.block_tokens, self.block_bytes = np.zeros((2, DEFAULT_BLOCKS))
        vocab_size = tokenizer.vocab_size if isinstance(tokenizer, VocabTokenizer) else 0
        self.frequencies = np.zeros(vocab_size, int)
        # Only a run's sample of held-out text is a mix, so its parts are few enough to keep.
        self._text, self._mix_parts = text, list[NDArray[np.int64]]()
        task, total_bytes = f"Measuring {tokenizer.name} on {text.name}", text.bytes
        for batch in text.batches(_BATCH_CHARACTERS):
            progress(Step(task, self.bytes, total_bytes))
            self._add(batch)

    @property
    def is_lossy(self) -> bool:
        return self.tokenizer.is_lossy_by_design or self.round_trips < self.chunks

    def _add(self, chunks: Sequence[Chunk]) -> None:
        """Encode the next chunks of the text, and add them to the counts."""
        encodings = self.tokenizer.encode_chunks(chunks, with_spans=self._in_parts)
        self.chunks += len(chunks)
        self.characters += sum(len(chunk.text) for chunk in chunks)
        self.round_trips += sum(encoding.is_exact for encoding in encodings)
        if len(self.frequencies):
            ids = np.concatenate([encoding.ids for encoding in encodings], dtype=np.int64)
            self.frequencies += np.bincount(ids, minlength=len(self.frequencies))
        if self._in_parts:
            parts, sizes = assign_parts(chunks, encodings)
            tokens = np.bincount(parts, minlength=len(sizes))
        else:
            sizes = np.array([len(chunk.text.encode()) for chunk in chunks])
            tokens = np.array([len(encoding.ids) for encoding in encodings])
        if self._text.shares:
            self._mix_parts.append(np.array([tokens, sizes]))
        steps = np.array([chunk.ends_document for chunk in chunks]) if self._by_document else sizes
        starts = self._done + np.cumsum(steps) - steps
        blocks = (starts * DEFAULT_BLOCKS // self._total).clip(max=DEFAULT_BLOCKS - 1)
        self._done += int(steps.sum())
        self.block_tokens += np.bincount(blocks, tokens, DEFAULT_BLOCKS)
        self.block_bytes += np.bincount(blocks, sizes, DEFAULT_BLOCKS)
        self.tokens, self.bytes = int(self.block_tokens.sum()), int(self.block_bytes.sum())

    def _tokens_and_bytes(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the tokens and bytes of consecutive spans, weighted by share in a mix."""
        if not self._mix_parts:
            return self.block_tokens, self.block_bytes
        return weight_by_share(self._text, *np.hstack(self._mix_parts))

    def bytes_per_token_interval(self) -> Interval | None:
        """Invert the interval of tokens per byte, whose draws are the same for every tokenizer."""
        inverse = ratio_interval(*self._tokens_and_bytes())
        if inverse is None or not inverse.low:
            return None
        return replace(inverse, low=1 / inverse.high, high=1 / inverse.low)

    def metrics(self, options: MetricOptions) -> dict[str, Any]:
        """Return the metrics that follow from the counts, by their fields in `Measurement`."""
        values: dict[str, Any] = {
            "bytes": self.bytes,
            "characters": self.characters,
            "tokens": self.tokens,
            "lossy": self.is_lossy,
            "round_trip_rate": self.round_trips / self.chunks,
        }
        if self.tokens:
            values["bytes_per_token"] = self.bytes / float(self._tokens_and_bytes()[0].sum())
            values["characters_per_token"] = self.characters / self.tokens
            values["context_characters"] = options.context * self.characters / self.tokens
        if not isinstance(self.tokenizer, VocabTokenizer):
            return values
        vocab_size, unknown_id = self.tokenizer.vocab_size, self.tokenizer.unknown_id
        values |= {"vocab_size": vocab_size, "embedding_parameters": vocab_size * options.width}
        if not self.tokens:
            return values
        used = self.frequencies[self.frequencies > 0]
        size = len(used) if options.efficiency_over == "used" else vocab_size
        shannon, renyi = _entropy_bits(used, 1), _entropy_bits(used, options.renyi_order)
        unknown_tokens = 0 if unknown_id is None else int(self.frequencies[unknown_id])
        return values | {
            "used_rate": len(used) / vocab_size,
            "rare_rate": float((used < RARE_BELOW_COUNT).mean()),
            "entropy_bits": shannon,
            "shannon_efficiency": shannon / math.log2(size) if size > 1 else None,
            "renyi_efficiency": renyi / math.log2(size) if size > 1 else None,
            "efficiency_vocab_size": size,
            "unknown_rate": unknown_tokens / self.tokens,
        }


def _entropy_bits(frequencies: NDArray[np.int64], order: float) -> float:
    """Return the Rényi entropy of positive counts. At order 1 it is the Shannon entropy."""
    shares = frequencies / frequencies.sum()
    if math.isclose(order, 1, abs_tol=1e-6):
        return abs(float(shares @ np.log2(shares)))
    # Divide by the largest share, since at a high order every share's power would round to 0.
    top = shares.max()
    return abs(float(order * np.log2(top) + np.log2(((shares / top) ** order).sum())) / (1 - order))
