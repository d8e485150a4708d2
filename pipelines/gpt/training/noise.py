"""Noise that keeps a model from learning its text by heart.

It follows from the seed, the step and a window's place in the whole batch, so neither resuming nor
sharing the batch out changes it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from transformers import GPT2LMHeadModel

from pipelines.gpt.training.plan import Plan
from pipelines.gpt.training.windows import Batch

_OFFSETS = 1 << 18


def with_input_noise(batch: Batch, share: float, eos_id: int | None, seed: int, step: int) -> Batch:
    """Swaps inputs for others of the batch. The targets, and the ends of documents, stay true."""
    if not share:
        return batch
    random = np.random.default_rng([seed, step, 2])
    others = random.choice(batch.inputs.ravel(), batch.inputs.shape)
    is_swapped = (
        (random.random(others.shape) < share) & (batch.inputs != eos_id) & (others != eos_id)
    )
    return Batch(np.where(is_swapped, others, batch.inputs), batch.targets)


class PooledDropout:
    """Masks are slices of one random pool. Drawing each anew is slow on a CPU."""

    def __init__(self, model: GPT2LMHeadModel, plan: Plan, seed: int) -> None:
        self._seed = seed
        blocks = [
            site
            for name, site in model.named_modules()
            if name.endswith(("attn.resid_dropout", "mlp.dropout"))
        ]
        self._sites = [model.transformer.drop, *blocks] if plan.dropout else []
        self._batch_size, window = plan.batch_size, plan.context * plan.width
        kept = np.random.default_rng(seed).random(_OFFSETS + window, np.float32) >= plan.dropout
        pool = torch.from_numpy(kept).to(model.device) / (1 - plan.dropout)
        self._masks = pool.unfold(0, window, 1)

    @contextmanager
    def applied(self, step: int, first_window: int) -> Iterator[None]:
        """For a forward pass over the windows of that step, from `first_window` on."""
        if not self._sites:
            yield
            return
        random = np.random.default_rng([self._seed, step, 1])
        offsets = torch.from_numpy(
            random.integers(_OFFSETS, size=(len(self._sites), self._batch_size))
        )
        hooks = [
            site.register_forward_hook(partial(self._drop, row[first_window:]))
            for site, row in zip(self._sites, offsets.to(self._masks.device), strict=True)
        ]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()

    def _drop(
        self, offsets: torch.Tensor, _: object, __: object, values: torch.Tensor
    ) -> torch.Tensor:
        return values * self._masks.index_select(0, offsets[: len(values)]).view_as(values)
