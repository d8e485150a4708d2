"""This file offers bits per byte and perplexity as a metric that `evaluate.load` can load."""

from typing import Any

import datasets
import evaluate
import numpy as np

# `evaluate.load` copies a relative import along, so the metric works without subwordlab installed.
from .losses import TextLoss


class BitsPerByte(evaluate.Metric):  # type: ignore[misc]
    """This sums over all texts before it divides. A mean of ratios would overweight short texts."""

    def _info(self) -> Any:
        return evaluate.MetricInfo(
            description="Bits per byte and perplexity of a causal language model.",
            citation="",
            inputs_description=(
                "nats: the negative log likelihood of each text. tokens: how many were scored. "
                "bytes: the size of its source in UTF-8."
            ),
            # Plain "float" would be float32, which loses digits in a long sum.
            features=datasets.Features(
                nats=datasets.Value("float64"),
                tokens=datasets.Value("int64"),
                bytes=datasets.Value("int64"),
            ),
        )

    def _compute(self, nats: list[float], tokens: list[int], bytes: list[int]) -> dict[str, Any]:
        loss = TextLoss(np.array(nats), np.array(tokens), np.array(bytes))
        return {"bits_per_byte": loss.bits_per_byte, "perplexity": loss.perplexity}
