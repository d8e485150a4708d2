"""Compare how much text two models generate in a second, on a machine whose load drifts.

A speed is the bytes that a step writes over the time that it takes. The two are measured apart, as
only the time depends on the machine, and only the bytes on the weights.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import GenerationConfig
from transformers.generation.streamers import BaseStreamer

from pipelines.models.device import explain_out_of_memory
from pipelines.models.prompts import LoadedModel
from pipelines.models.quiet import quiet_transformers
from pipelines.models.sampling import pad_left
from tokenizer_training.analysis.intervals import CONFIDENCE_LEVEL, Interval, t_quantile

BATCH_SIZE, _NEW_TOKENS = 8, 24
# By the sign test, the middle 10 of 20 values span the true median 96% of the time.
_PAIRS, _OUTLIERS = 20, 5
Floats = NDArray[np.float64]


class Speeds(NamedTuple):
    """Two models' bytes per second, and the confidence interval of the change, as a share."""

    before: float
    after: float
    interval: Interval


class _Clock(BaseStreamer):
    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, value: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def sampled_bytes_per_token(loaded: LoadedModel, prompts: Sequence[str]) -> Floats:
    """Continue each prompt, and return the mean bytes of the tokens that were sampled for it."""
    steps = min(_NEW_TOKENS, loaded.context_length // 2)
    rows = [loaded.encode(prompt)[: loaded.context_length - steps] for prompt in prompts]
    texts = loaded.tokenizer.decode(_sample(loaded, rows, steps))
    # A replacement character stands for a stray byte, and is no text.
    return np.array([len(text.replace("\ufffd", "").encode()) / steps for text in texts])


def time_steps(before: LoadedModel, after: LoadedModel) -> Floats:
    """Return the seconds of one step of generation by each model, as `time_in_turns` does."""

    def time_step(index: int) -> float:
        loaded, clock = (before, after)[index], _Clock()
        _sample(loaded, [[loaded.bos_id]] * BATCH_SIZE, 1, clock)
        return clock.times[1] - clock.times[0]

    return time_in_turns(time_step)


def time_in_turns(time_model: Callable[[int], float]) -> Floats:
    """Return the seconds of model 0 and of model 1, in a row for each of several pairs.

    The two of a pair follow one another in random order, so that no drift favours either model.
    """
    seconds = np.empty((_PAIRS, 2))
    for pair, first in enumerate(np.random.default_rng(0).permutation(_PAIRS) % 2):
        for index in (first, 1 - first):
            seconds[pair, index] = time_model(index)
    return seconds


def compare_speeds(before: Floats, after: Floats, seconds: Floats) -> Speeds | None:
    """Join each model's bytes per token with `time_steps`. It is None if one wrote no text."""
    if not (before.any() and after.any()):
        return None
    gains = np.sort(np.log(seconds[:, 0] / seconds[:, 1]))
    gain = float(np.median(gains))
    residuals = after / after.mean() - before / before.mean()
    error = residuals.std(ddof=1) / math.sqrt(len(residuals))
    margin = error * t_quantile(CONFIDENCE_LEVEL, len(residuals) - 1)
    ratio = float(after.mean() / before.mean()) * math.exp(gain)
    interval = Interval(
        low=ratio / math.exp(math.hypot(margin, gain - gains[_OUTLIERS])) - 1,
        high=ratio * math.exp(math.hypot(margin, gains[-1 - _OUTLIERS] - gain)) - 1,
        level=CONFIDENCE_LEVEL,
        method=f"sign test of {len(gains)} pairs, joined with t over {len(before)} prompts",
    )
    speed = BATCH_SIZE * float(before.mean() / np.median(seconds[:, 0]))
    return Speeds(speed, speed * ratio, interval)


@torch.inference_mode()
@explain_out_of_memory()
@quiet_transformers()
def _sample(
    loaded: LoadedModel, rows: Sequence[list[int]], steps: int, clock: _Clock | None = None
) -> Any:
    """Return the ids of so many more tokens for each row, of which none is a special token."""
    model, tokenizer = loaded.model, loaded.tokenizer
    special_ids = [*map(tokenizer.backend.token_to_id, tokenizer.special_tokens)]
    config = GenerationConfig(
        do_sample=True, max_new_tokens=steps, suppress_tokens=special_ids or None
    )
    inputs, mask = (tensor.to(model.device) for tensor in pad_left(rows, loaded.bos_id))
    torch.manual_seed(0)
    # The model's own settings, such as beams, would fill in what this leaves unset.
    own, model.generation_config = model.generation_config, config
    try:
        ids = model.generate(inputs, attention_mask=mask, streamer=clock)
    finally:
        model.generation_config = own
    return ids[:, inputs.size(1) :].tolist()
