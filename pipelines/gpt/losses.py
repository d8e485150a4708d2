"""This module turns a model's loss on a text into bits per byte and perplexity."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.analysis.weighting import parts_by_source, weight_by_share
from tokenizer_training.corpus.corpus import Corpus


@dataclass(frozen=True)
class TextLoss:
    """This holds the loss on each part of a text. The parts are the same for every tokenizer."""

    part_nats: NDArray[np.float64]
    part_tokens: NDArray[np.int64]
    part_bytes: NDArray[np.int64]
    is_lossless: bool = True

    @property
    def part_bits(self) -> NDArray[np.float64]:
        """The loss on each part in bits, from which confidence intervals are resampled."""
        return self.part_nats / math.log(2)

    @property
    def nats_per_token(self) -> float:
        """The mean cross-entropy loss."""
        return math.fsum(self.part_nats) / float(self.part_tokens.sum())

    @property
    def perplexity(self) -> float:
        """The exponential of the mean loss. It cannot compare different tokenizers."""
        return math.exp(self.nats_per_token)

    @property
    def bits_per_byte(self) -> float | None:
        """The loss per byte of text. A lossy tokenizer gets None, as lost text costs no bits."""
        bits = math.fsum(self.part_nats) / math.log(2)
        return bits / float(self.part_bytes.sum()) if self.is_lossless else None

    def weighted(self, text: Corpus) -> "TextLoss":
        """Return this loss on `text` with each corpus weighted by its share, if it is a mix."""
        nats, sizes = weight_by_share(text, self.part_nats, self.part_bytes)
        tokens, _ = weight_by_share(text, self.part_tokens, self.part_bytes)
        return TextLoss(nats, tokens, sizes, self.is_lossless)

    def by_source(self, text: Corpus) -> list["TextLoss | None"]:
        """Return this loss on each source of `text`, or None for one without a token."""
        nats, tokens, sizes = self.part_nats, self.part_tokens, self.part_bytes
        return [
            TextLoss(nats[parts], tokens[parts], sizes[parts], self.is_lossless)
            if tokens[parts].any()
            else None
            for parts in parts_by_source(text, sizes)
        ]
