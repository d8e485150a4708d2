"""How long a step takes, measured here and now."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import torch

from pipelines.gpt.device import best_device, share_cores, training_environment, uses_bf16
from pipelines.gpt.gpt2 import build_gpt2
from pipelines.gpt.training.optimizer import MuonAdamW
from pipelines.gpt.training.plan import (
    Machine,
    Plan,
    flops_per_step,
    gradient_accumulation,
    optimizer_flops_per_step,
)

# What validation, checkpoints, dropout and Trainer add to a bare step.
_OVERHEAD = 1.1
# What waiting for other processes and exchanging gradients added, with two on one CPU.
_TEAM_OVERHEAD, _EXCHANGE_SECONDS = 1.4, 0.01
# A slower step is not worth waiting for, and is nearly all matrix products anyway.
_LONGEST_TIMED_SECONDS, _SHARE_OF_MATRIX_RATE = 1.0, 0.7


def seconds_per_step(
    plan: Plan, vocab_size: int, machine: Machine, sharers: int, patience: float
) -> float:
    """Timed for about `patience` seconds. `sharers` processes will share this one's cores."""
    pieces, windows = gradient_accumulation(plan, vocab_size, machine)
    share = replace(plan, batch_size=pieces * windows)
    flops = flops_per_step(share, vocab_size) + optimizer_flops_per_step(plan)
    with share_cores(sharers), training_environment():
        seconds = flops / matrix_rate() / _SHARE_OF_MATRIX_RATE
        if seconds < _LONGEST_TIMED_SECONDS:
            seconds = _typical_seconds(bare_step(plan, vocab_size, pieces, windows), patience)
    if machine.processes > 1:
        seconds = _TEAM_OVERHEAD * seconds + _EXCHANGE_SECONDS
    return _OVERHEAD * seconds


def bare_step(plan: Plan, vocab_size: int, pieces: int, windows: int) -> Callable[[], object]:
    """One step with nothing around it, on a model that is thrown away."""
    device, is_bf16 = best_device(), uses_bf16()
    model = build_gpt2(plan, vocab_size, 0).to(device)
    optimizer = MuonAdamW(model, plan)

    def step() -> float:
        for ids, targets in torch.randint(vocab_size, (pieces, 2, windows, plan.context)).to(
            device
        ):
            with torch.autocast(device.type, torch.bfloat16, enabled=is_bf16):
                loss = model(ids, labels=ids, shift_labels=targets, use_cache=False).loss
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())  # Waits for a GPU to finish.

    return step


def matrix_rate(patience: float = 0.03) -> float:
    """FLOPs a second, measured for about `patience` seconds."""
    size = 768 if best_device().type == "cpu" else 4096
    dtype = torch.bfloat16 if uses_bf16() else torch.float32
    matrix = torch.ones(size, size, device=best_device(), dtype=dtype)
    return 2 * size**3 / _typical_seconds(lambda: (matrix @ matrix)[0, 0].item(), patience)


def _typical_seconds(work: Callable[[], object], patience: float) -> float:
    work()  # The first time is slow, as it allocates memory and picks kernels.
    times: list[float] = []
    while len(times) < 2 or sum(times) < patience:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)
