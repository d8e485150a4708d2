"""Choose the device, the dtype and the threads, and explain running out of memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from tokenizer_training.errors import UserError
from tokenizer_training.processes import count_cores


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


def usable_threads() -> int:
    """Return torch's threads, less any beyond a container's CPU quota, which torch cannot see."""
    return min(torch.get_num_threads(), count_cores())
