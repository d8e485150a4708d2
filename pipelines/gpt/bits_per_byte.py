"""Bits per byte and perplexity, as a metric that `evaluate.load` can load.

That function copies this file, so it imports nothing of subwordlab.
"""

import math
from typing import Any

import datasets
import evaluate


class BitsPerByte(evaluate.Metric):  # type: ignore[misc]
    """A ratio of sums over all texts, since a mean of ratios would overweight short texts."""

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
        total = math.fsum(nats)
        return {
            "bits_per_byte": total / math.log(2) / sum(bytes),
            "perplexity": math.exp(total / sum(tokens)),
        }
