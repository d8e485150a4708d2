"""This module finds the device and its memory, and applies the settings that training needs."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import psutil
import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from pipelines.gpt.cpu import limit_threads, training_threads, usable_threads
from pipelines.gpt.training.options import launched_processes
from pipelines.gpt.training.plan import Machine, Plan
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize
from tokenizer_training.processes import free_memory_bytes

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_WORKER_BYTES = 1_200_000_000  # This holds the libraries and a small model.


class OutOfMemoryError(UserError):
    """The device had no room. In training this comes in the middle of a step."""


def is_cpu_forced() -> bool:
    """Return whether `ACCELERATE_USE_CPU` asks for the CPU even where there is a GPU."""
    return bool(parse_flag_from_env("ACCELERATE_USE_CPU"))


def best_device() -> torch.device:
    """Return the GPU that Accelerate gives this process, or else the CPU."""
    device: torch.device = PartialState(cpu=is_cpu_forced()).device
    return torch.device("cpu") if device.type == "cpu" else device


def uses_bf16() -> bool:
    """Return whether training runs in bf16, which it does on GPUs that support it natively."""
    return best_device().type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def inference_dtype() -> Any:
    """Return the dtype to load a model in: its own on a GPU, and float32, the fastest, on a CPU."""
    return torch.float32 if best_device().type == "cpu" else "auto"


@contextmanager
def explain_out_of_memory(remedy: str = "use a smaller model") -> Iterator[None]:
    """Turn a failed allocation into a `UserError`. Only CUDA's has a type of its own."""
    try:
        yield
    except RuntimeError as error:
        if "DefaultCPUAllocator" in str(error):
            message = f"The machine ran out of memory. Close other programs, or {remedy}."
        elif isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error):
            message = (
                "The GPU ran out of memory. Free some and run the same command, set "
                f"ACCELERATE_USE_CPU=true to use the CPU, or {remedy}."
            )
        else:
            raise
        raise OutOfMemoryError(message) from None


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
