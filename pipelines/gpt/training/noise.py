"""Input noise and dropout keep a model from memorizing its text.

Both depend only on the seed, the step and a window's place in the whole batch, so neither resuming
nor sharing the batch between processes changes them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from pipelines.gpt.training.plan import Plan
from pipelines.gpt.training.windows import Batch

_MASK_OFFSETS = 1 << 18


def with_input_noise(batch: Batch, share: float, eos_id: int | None, seed: int, step: int) -> Batch:
    """Swap a share of the inputs for others of the batch. Targets and EOS tokens are kept."""
    if not share:
        return batch
    random = np.random.default_rng([seed, step, 2])
    others = random.choice(batch.inputs.ravel(), batch.inputs.shape)
    is_swapped = (
        (random.random(others.shape) < share) & (batch.inputs != eos_id) & (others != eos_id)
    )
    return Batch(np.where(is_swapped, others, batch.inputs), batch.targets)


class PooledDropout:
    """This applies dropout to the first block's input, and to the output of each attention and MLP.

    The masks are slices of one random pool, because drawing each anew is slow on a CPU.
    """

    def __init__(self, model: PreTrainedModel, plan: Plan, seed: int) -> None:
        self._seed, self._batch_size = seed, plan.batch_size
        self._width = model.config.get_text_config().hidden_size
        # In transformers, each decoder block is such a layer, with attention and MLP as children.
        blocks = [
            block for block in model.modules() if isinstance(block, GradientCheckpointingLayer)
        ]
        self._first_block = blocks[0] if blocks and plan.dropout else None
        self._sublayers = [
            child
            for block in blocks
            for child in block.children()
            if any(parameter.ndim > 1 for parameter in child.parameters())
        ]
        self._size = plan.context * self._width
        draws = np.random.default_rng(seed).random(_MASK_OFFSETS + self._size, np.float32)
        self._pool = torch.from_numpy(draws >= plan.dropout).to(model.device) / (1 - plan.dropout)

    @contextmanager
    def applied(self, step: int, first_window: int) -> Iterator[None]:
        """Apply dropout to a forward pass over that step's windows, from `first_window` on."""
        with ExitStack() as hooks:
            if self._first_block:
                random = np.random.default_rng([self._seed, step, 1])
                offsets = random.integers(
                    _MASK_OFFSETS, size=(1 + len(self._sublayers), self._batch_size)
                )
                rows = offsets[:, first_window:].tolist()
                drop_input, *drop_outputs = (partial(self._drop, row) for row in rows)
                hooks.enter_context(self._first_block.register_forward_pre_hook(drop_input))
                for sublayer, drop_output in zip(self._sublayers, drop_outputs, strict=True):
                    hooks.enter_context(sublayer.register_forward_hook(drop_output))
            yield

    def _drop(self, offsets: list[int], *hook_arguments: Any) -> Any:
        # The last argument is a pre-hook's inputs or a hook's output. Hidden states lead a tuple.
        values = hook_arguments[-1]
        if isinstance(values, tuple):
            return self._drop(offsets, values[0]), *values[1:]
        if values.size(-1) != self._width:  # This is inside an MLP that is two layers, as OPT's is.
            return values
        # One view of every offset would have more elements than MPS can index.
        windows = values.numel() // self._size
        masks = torch.stack([self._pool[start : start + self._size] for start in offsets[:windows]])
        return values * masks.view_as(values).to(values.dtype)
