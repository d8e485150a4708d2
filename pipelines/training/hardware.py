"""Find what this machine has, and choose the threads and precision that train fastest on it."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import psutil
import torch

from pipelines.models.base_model import ModelSummary
from pipelines.models.device import best_device, usable_threads, uses_bf16
from pipelines.training.options import launched_processes
from pipelines.training.plan import ContinuedPlan, Machine, Plan
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize
from tokenizer_training.processes import count_cores, free_memory_bytes

# Up to this many multiplications in a layer's smallest product, as in the size `tiny`, a thread
# spends about as long waiting for the others as working.
_MAX_SMALL_PRODUCT, _MAX_SMALL_THREADS = 1 << 24, 4
_MIN_BF16_WIDTH = 128
_MAX_EAGER_CONTEXT = 512  # Its memory grows with the square of the context.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_WORKER_BYTES = 1_200_000_000  # This holds the libraries and a small model.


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


def trains_in_cpu_bf16(model: Plan | ModelSummary, device: torch.device) -> bool:
    """Return whether a model's products run in bf16 on this CPU. Trained weights stay float32."""
    return device.type == "cpu" and _is_fast_in_cpu_bf16(model.width)


def autocast(model: Any) -> AbstractContextManager[Any]:
    """Multiply in bf16 if that is fast on the model's device."""
    device, width = model.device, model.get_input_embeddings().weight.size(1)
    is_fast = uses_bf16() or (device.type == "cpu" and _is_fast_in_cpu_bf16(width))
    return torch.autocast(device.type, torch.bfloat16, is_fast)


def _is_fast_in_cpu_bf16(width: int) -> bool:
    return width >= _MIN_BF16_WIDTH and has_bf16_instructions()


def frozen_dtype(model: ModelSummary) -> torch.dtype:
    """Return bf16 if that is fast and rounds no weight. In float16, gradients would underflow."""
    is_fast = model.is_causal and (uses_bf16() or trains_in_cpu_bf16(model, best_device()))
    return torch.bfloat16 if is_fast and model.dtype == "bfloat16" else torch.float32


def use_fastest_attention(model: Any, plan: Plan) -> None:
    """Use eager attention for bf16 on a CPU, where the fused kind is slow to differentiate."""
    # It rounds the attention scores to bf16, which another's trained model may not tolerate.
    is_suitable = plan.context <= _MAX_EAGER_CONTEXT and not isinstance(plan, ContinuedPlan)
    if is_suitable and trains_in_cpu_bf16(plan, best_device()):
        model.set_attn_implementation("eager")


def detect_machine(processes: int) -> Machine:
    """Describe this machine for `--processes`, or for the processes of `accelerate launch`."""
    device = best_device()
    if processes > 1 and device.type != "cpu":
        gpus = torch.cuda.device_count() if device.type == "cuda" else 1
        if processes > gpus:
            raise UserError(
                f"--processes {processes} needs a GPU for each, and this machine has "
                f"{pluralize(gpus, 'GPU')}. To use the CPU, set ACCELERATE_USE_CPU=true."
            )
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    else:
        total = psutil.virtual_memory().total
        free = free_memory_bytes() // max(processes, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    return Machine(
        device=device.type,
        total_bytes=total,
        free_bytes=free,
        processes=max(processes, launched_processes()),
    )


def worker_environments(requested: int | None, models: int) -> list[dict[str, str]]:
    """Return the variables for each process that trains its own model: one per GPU or core."""
    machine, cores = detect_machine(requested or 1), usable_threads()
    if machine.device == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else map(str, range(torch.cuda.device_count()))
        return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus][: min(models, requested or models)]
    fitting = machine.free_bytes // _WORKER_BYTES if machine.device == "cpu" else 1
    count = max(1, min(models, requested or min(cores, fitting)))
    threads = str(max(1, cores // count))
    return [dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads)] * count


def share_cores(processes: int) -> AbstractContextManager[None]:
    """Limit torch to the cores that one of so many processes gets."""
    return limit_threads(usable_threads() // processes)


@contextmanager
def training_environment(plan: Plan) -> Iterator[None]:
    """Set the threads, keep freed memory and, on CUDA, use deterministic kernels."""
    _keep_freed_memory()
    with ExitStack() as undo:
        undo.enter_context(limit_threads(training_threads(plan)))
        if best_device().type == "cuda" and not torch.are_deterministic_algorithms_enabled():
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
            undo.callback(torch.use_deterministic_algorithms, False)
        yield


@cache
def _keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, and each step then faults them in again."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no mallopt.
            mallopt = ctypes.CDLL(None).mallopt
            # A threshold cannot pass 32 MB, which is only one batch's logits for 8,192 tokens.
            mallopt(_M_MMAP_MAX, 0)
            mallopt(_M_TRIM_THRESHOLD, 1 << 28)
