"""Bits per byte and perplexity as an `evaluate` metric. `evaluate.load(path)` loads it too."""

import math
from pathlib import Path
from typing import Any

import datasets
import evaluate


class BitsPerByte(evaluate.Metric):  # type: ignore[misc]
    """Pools all texts before it divides: a mean of ratios would overweight the short ones."""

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

    def _compute(self, nats: list[float], tokens: list[int], bytes: list[int]) -> dict[str, float]:
        total = math.fsum(nats)
        return {
            "bits_per_byte": total / math.log(2) / sum(bytes),
            "perplexity": math.exp(total / sum(tokens)),
        }


def pooled_figures(
    nats: list[float], tokens: list[int], sizes: list[int], cache: Path
) -> dict[str, float]:
    metric = BitsPerByte(keep_in_memory=True, cache_dir=str(cache), seed=0)
    figures: dict[str, float] = metric.compute(nats=nats, tokens=tokens, bytes=sizes)
    return figures
