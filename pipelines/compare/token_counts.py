"""What is counted over all of a text, in memory that does not grow with it."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from tokenizer_training.analysis.intervals import USUAL_BLOCKS
from tokenizer_training.analysis.parts import assign_parts
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer

# In a larger text no chunk is longer than a block, so none needs cutting into parts.
_MAX_BYTES_IN_PARTS = 3_000_000


class TokenCounts:
    """Tokens and bytes are kept for each of a few contiguous blocks, to give intervals.

    With `by_document` the blocks have equal numbers of documents, and not of bytes, so that those
    of a translation match them.
    """

    def __init__(
        self, tokenizer: BaseTokenizer, text: Corpus, *, by_document: bool = False
    ) -> None:
        self.tokenizer, self._by_document = tokenizer, by_document
        self._total, self._done = max(1, text.documents if by_document else text.bytes), 0
        has_long = text.is_from_long_document[text.selected].any()
        self._in_parts = bool(has_long) and not by_document and text.bytes < _MAX_BYTES_IN_PARTS
        self.texts = self.characters = self.round_trips = 0
        self.block_tokens, self.block_bytes = np.zeros((2, USUAL_BLOCKS))
        self.frequencies = np.zeros(
            tokenizer.vocab_size if isinstance(tokenizer, VocabTokenizer) else 0, int
        )

    @property
    def tokens(self) -> int:
        return int(self.block_tokens.sum())

    @property
    def is_lossy(self) -> bool:
        return self.tokenizer.is_lossy_by_design or self.round_trips < self.texts

    def add(self, chunks: Sequence[Chunk]) -> None:
        encoded = self.tokenizer.encode_chunks(chunks, with_spans=self._in_parts)
        self.texts += len(chunks)
        self.characters += sum(len(one.text) for one in chunks)
        self.round_trips += sum(one.is_exact for one in encoded)
        if len(self.frequencies):
            ids = np.fromiter(chain.from_iterable(one.ids for one in encoded), np.int64)
            self.frequencies += np.bincount(ids, minlength=len(self.frequencies))
        if self._in_parts:
            parts, sizes = assign_parts(chunks, encoded)
            tokens = np.bincount(parts, minlength=len(sizes))
        else:
            sizes = np.array([len(one.text.encode()) for one in chunks])
            tokens = np.array([len(one.ids) for one in encoded])
        steps = np.array([one.ends_document for one in chunks]) if self._by_document else sizes
        places = (self._done + np.cumsum(steps) - steps) * USUAL_BLOCKS // self._total
        blocks = places.clip(max=USUAL_BLOCKS - 1)
        self._done += int(steps.sum())
        self.block_tokens += np.bincount(blocks, tokens, USUAL_BLOCKS)
        self.block_bytes += np.bincount(blocks, sizes, USUAL_BLOCKS)
