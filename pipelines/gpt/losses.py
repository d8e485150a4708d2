"""This module turns a model's loss on a text into bits per byte and perplexity."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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
        return math.fsum(self.part_nats) / int(self.part_tokens.sum())

    @property
    def perplexity(self) -> float:
        """The exponential of the mean loss. It cannot compare different tokenizers."""
        return math.exp(self.nats_per_token)

    @property
    def bits_per_byte(self) -> float | None:
        """The loss per byte of text. A lossy tokenizer gets None, as lost text costs no bits."""
        bits = math.fsum(self.part_nats) / math.log(2)
        return bits / int(self.part_bytes.sum()) if self.is_lossless else None
