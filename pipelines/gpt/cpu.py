"""This module chooses the threads and the precision that train a plan fastest on a CPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pipelines.gpt.training.plan import ContinuedPlan, Plan
from tokenizer_training.processes import count_cores

# Up to this many multiplications in a layer's smallest product, as in the size `tiny`, a thread
# spends about as long waiting for the others as working.
_MAX_SMALL_PRODUCT, _MAX_SMALL_THREADS = 1 << 24, 4
_MIN_BF16_WIDTH = 128


def usable_threads() -> int:
    """Return torch's threads, less any beyond a container's CPU quota, which torch cannot see."""
    return min(torch.get_num_threads(), count_cores())


def training_threads(plan: Plan) -> int:
    """Return the threads to train in. A small model leaves half of the cores to other programs.

    The number never follows the machine's load, because it changes the rounding of the weights.
    """
    is_small = plan.tokens_per_step * plan.width**2 <= _MAX_SMALL_PRODUCT
    if is_small and "OMP_NUM_THREADS" not in os.environ:
        return max(1, min(usable_threads(), count_cores() // 2, _MAX_SMALL_THREADS))
    return usable_threads()


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Let torch use so many threads, and at least one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, count))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def has_bf16_instructions() -> bool:
    """Return whether the CPU multiplies bf16 matrices natively. Emulating that is far slower."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def trains_in_cpu_bf16(plan: Plan, device: torch.device) -> bool:
    """Return whether a plan's matrix products run in bf16 on this CPU. Weights stay in float32."""
    is_suitable = plan.width >= _MIN_BF16_WIDTH and not isinstance(plan, ContinuedPlan)
    return device.type == "cpu" and is_suitable and has_bf16_instructions()
