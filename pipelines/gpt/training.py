"""Trains a model to a plan, with `Trainer`, and keeps the weights that validate best."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import (
    GPT2LMHeadModel,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)

from model_configs import Size
from pipelines.gpt.model import best_device, build_model
from pipelines.gpt.optimizer import MuonAdamW
from pipelines.gpt.scoring import Scored
from pipelines.gpt.windows import Windows
from pipelines.results import CurvePoint, Plan
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Progress, Step

_WARM_UP_SHARE, _DECAY_SHARE = 0.05, 0.6
_VALIDATIONS = 10
_TASK = "Pretraining"


class Monitor(TrainerCallback):
    """Reports progress, draws the learning curve, and remembers the best weights."""

    def __init__(
        self, model: GPT2LMHeadModel, validate: Callable[[], Scored | None], progress: Progress
    ) -> None:
        self._model, self._validate, self._progress = model, validate, progress
        self._losses: list[tuple[int, float]] = []
        self._logged_step = 0
        self._best: tuple[float, CurvePoint, dict[str, torch.Tensor]] | None = None
        self.curve: list[CurvePoint] = []
        self.epochs = 0.0

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        control.should_log = control.should_log or self._is_time_to_validate(state)

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **more: Any
    ) -> None:
        if (loss := more["logs"].get("loss")) is None:
            return
        step = state.global_step
        if not math.isfinite(loss):
            raise UserError(
                f"Training diverged by step {step}. Try another --seed, or a smaller --size."
            )
        self._losses.append((step - self._logged_step, loss))
        self._logged_step, self.epochs = step, state.epoch or 0.0
        if self._is_time_to_validate(state):
            self._add_point(step)
        last = self.curve[-1].validation_bits_per_byte if self.curve else None
        detail = f"loss {loss:.2f}" + (f", validation {last:.3f} bits/byte" if last else "")
        self._progress(Step(_TASK, step, state.max_steps, detail))

    @property
    def kept(self) -> CurvePoint:
        return self._best[1] if self._best else self.curve[-1]

    def restore_best(self) -> None:
        if self._best:
            self._model.load_state_dict(self._best[2])

    def _is_time_to_validate(self, state: TrainerState) -> bool:
        return (state.max_steps - state.global_step) % math.ceil(
            state.max_steps / _VALIDATIONS
        ) == 0

    def _add_point(self, step: int) -> None:
        loss = sum(steps * loss for steps, loss in self._losses) / sum(
            steps for steps, _ in self._losses
        )
        self._losses = []
        self._model.eval()
        scored = self._validate()
        self._model.train()
        point = CurvePoint(
            step=step, loss=loss, validation_bits_per_byte=scored.bits_per_byte if scored else None
        )
        self.curve.append(point)
        # Perplexity orders them as bits per byte does, and a lossy tokenizer has one too.
        if scored and (self._best is None or scored.perplexity < self._best[0]):
            weights = {
                name: value.to("cpu", copy=True) for name, value in self._model.state_dict().items()
            }
            self._best = scored.perplexity, point, weights


def train(
    model: GPT2LMHeadModel, windows: Windows, plan: Plan, monitor: Monitor, *, seed: int, work: Path
) -> None:
    arguments = TrainingArguments(
        output_dir=str(work),
        max_steps=plan.steps,
        per_device_train_batch_size=plan.batch_size,
        seed=seed,
        bf16=_uses_bf16(),
        dataloader_pin_memory=best_device().type == "cuda",
        remove_unused_columns=False,
        logging_steps=min(10, math.ceil(plan.steps / 100)),
        logging_nan_inf_filter=False,  # It would log NaN as a loss of 0.
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model.to(arguments.device)
    optimizer = MuonAdamW(model, plan.training)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: rate_factor(step, plan.steps)
    )
    trainer = Trainer(
        model,
        arguments,
        data_collator=torch.utils.data.default_collate,
        train_dataset=windows,
        optimizers=(optimizer, schedule),
        callbacks=[monitor],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    monitor.restore_best()


def rate_factor(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a straight fall toward 0."""
    return min(1.0, (step + 1) / (_WARM_UP_SHARE * steps), (steps - step) / (_DECAY_SHARE * steps))


def seconds_a_step(size: Size, tokenizer: HuggingFaceCodec, dropout: float) -> float:
    """Measured here and now, on a model that is then thrown away."""
    device, context = best_device(), size.model.n_positions
    model = build_model(size.model, tokenizer, dropout).to(device)
    optimizer = MuonAdamW(model, size.training)
    ids = torch.randint(
        tokenizer.vocab_size, (size.training.tokens_per_step // context, context), device=device
    )
    times: list[float] = []
    # The first step is slow, as it allocates memory and picks kernels.
    while len(times) < 3 or (len(times) < 12 and sum(times[1:]) < 0.6):
        started = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16, enabled=_uses_bf16()):
            loss = model(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # Waits for a GPU to finish.
        times.append(time.perf_counter() - started)
    return sorted(times[1:])[(len(times) - 1) // 2]


def _uses_bf16() -> bool:
    return best_device().type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
