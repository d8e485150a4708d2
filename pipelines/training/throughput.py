"""Measure how long a training step takes on this machine, right now."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from timeit import timeit
from typing import Any

import torch
from transformers import PreTrainedModel

from pipelines.gpt.gpt2 import build_gpt2
from pipelines.models.base_model import ModelSummary
from pipelines.models.device import best_device, explain_out_of_memory, uses_bf16
from pipelines.training.hardware import (
    share_cores,
    training_environment,
    trains_in_cpu_bf16,
    use_fastest_attention,
)
from pipelines.training.optimizer import MuonAdamW, causal_lm_loss
from pipelines.training.plan import Machine, Plan

# Validation, checkpoints, dropout and Trainer make a step this much slower than a bare one.
_TRAINER_OVERHEAD = 1.1
# Waiting for other processes and exchanging gradients added this, with two on one CPU.
_DISTRIBUTED_OVERHEAD, _GRADIENT_EXCHANGE_SECONDS = 1.4, 0.01
# A slower step is estimated and not timed, since it is nearly all matrix products.
_MAX_TIMED_STEP_SECONDS, _SHARE_OF_MATMUL_RATE = 1.0, 0.7
_LORA_SHARE_OF_MATMUL_RATE = 0.3  # This allows for validation and the penalty against forgetting.


@explain_out_of_memory()
def seconds_per_step(
    plan: Plan,
    vocab_size: int,
    machine: Machine,
    processes: int,
    timing_seconds: float,
    model: PreTrainedModel | None = None,
) -> float:
    """Time steps for about `timing_seconds`, on the cores that one of `processes` will get.

    Without a model, that is a GPT-2 of the plan's shape. A model that is given is spoiled.
    """
    micro_batches, windows = plan.gradient_accumulation(vocab_size, machine)
    per_process = replace(plan, batch_size=micro_batches * windows)
    flops = per_process.total_flops_per_step(vocab_size)
    with share_cores(processes), training_environment(plan):
        seconds = flops / matmul_flops_per_second() / _SHARE_OF_MATMUL_RATE
        if model or seconds < _MAX_TIMED_STEP_SECONDS:
            step = bare_step(plan, vocab_size, micro_batches, windows, model)
            seconds = _median_seconds(step, timing_seconds)
    if machine.processes > 1:
        seconds = _DISTRIBUTED_OVERHEAD * seconds + _GRADIENT_EXCHANGE_SECONDS
    return _TRAINER_OVERHEAD * seconds


def bare_step(
    plan: Plan, vocab_size: int, micro_batches: int, windows: int, model: Any = None
) -> Callable[[], object]:
    """Return a function that takes one step without `Trainer`, on a model that is thrown away."""
    device = best_device()
    is_bf16 = uses_bf16() or trains_in_cpu_bf16(plan, device)
    model = (model or build_gpt2(plan, vocab_size, 0)).to(device)
    use_fastest_attention(model, plan)
    optimizer = MuonAdamW(model, plan)

    def step() -> float:
        batch = torch.randint(vocab_size, (micro_batches, 2, windows, plan.context)).to(device)
        for ids, targets in batch:
            with torch.autocast(device.type, torch.bfloat16, enabled=is_bf16):
                loss = causal_lm_loss(model(ids, use_cache=False), targets, targets.numel())
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())  # This waits for a GPU to finish.

    return step


def estimate_training_seconds(model: ModelSummary, tokens: float) -> float:
    """Estimate how long LoRA takes on so many tokens, without loading the model."""
    rate = matmul_flops_per_second(0.3, trains_in_cpu_bf16(model, best_device()))
    return 4 * model.parameters * tokens / (_LORA_SHARE_OF_MATMUL_RATE * rate)


def matmul_flops_per_second(timing_seconds: float = 0.03, is_bf16: bool = False) -> float:
    """Measure how fast the device multiplies large matrices."""
    size = 768 if best_device().type == "cpu" else 4096
    dtype = torch.bfloat16 if is_bf16 or uses_bf16() else torch.float32
    matrix = torch.ones(size, size, device=best_device(), dtype=dtype)
    return 2 * size**3 / _median_seconds(lambda: (matrix @ matrix)[0, 0].item(), timing_seconds)


def _median_seconds(work: Callable[[], object], timing_seconds: float) -> float:
    work()  # The first time is slow, as it allocates memory and picks kernels.
    times: list[float] = []
    while len(times) < 2 or sum(times) < timing_seconds:
        times.append(timeit(work, number=1))
    return statistics.median(times)
