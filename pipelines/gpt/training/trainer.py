"""Carries out a plan with `Trainer`, in one process or several."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.integrations import integration_utils

from pipelines.gpt.device import best_device, training_environment, uses_bf16
from pipelines.gpt.gpt2 import build_gpt2
from pipelines.gpt.training.checkpoints import Tensors, copy_into, live_tensors
from pipelines.gpt.training.distributed import ProcessGroup
from pipelines.gpt.training.noise import PooledDropout
from pipelines.gpt.training.optimizer import MuonAdamW, rate_factor
from pipelines.gpt.training.plan import Plan
from pipelines.gpt.training.windows import IGNORE_INDEX, Batch
from tokenizer_training.errors import UserError, require_one_of


@dataclass(frozen=True, kw_only=True)
class TrainerSetup:
    """All that a process needs to take part."""

    plan: Plan
    vocab_size: int
    eos_id: int | None
    seed: int
    pieces: int
    """Of each process's share of a batch."""
    step: int
    tensors: Tensors
    """Empty at step 0."""


class _Arguments(TrainingArguments):
    @property
    def n_gpu(self) -> int:
        """Given several, Trainer would spread one process's batch over them, which is slow."""
        return min(1, super().n_gpu)


class PlanTrainer(Trainer):
    """Batches and dropout follow from the step, so it can start at any step and end the same."""

    def __init__(
        self,
        start: TrainerSetup,
        batch_of: Callable[[int], Batch],
        team: ProcessGroup,
        folder: Path,
        report_to: Sequence[str] = (),
    ) -> None:
        plan = start.plan
        arguments = _Arguments(
            output_dir=str(folder),
            max_steps=plan.steps,
            per_device_train_batch_size=-(-plan.batch_size // (team.size * start.pieces)),
            gradient_accumulation_steps=start.pieces,
            learning_rate=plan.muon_learning_rate,
            seed=start.seed,
            use_cpu=best_device().type == "cpu",
            bf16=uses_bf16(),
            ddp_find_unused_parameters=False,
            # Trainer's own checkpoints are not atomic, and its log would show NaN as a loss of 0.
            save_strategy="no",
            logging_strategy="no",
            logging_nan_inf_filter=False,
            report_to=list(report_to),
            disable_tqdm=True,
        )
        self.gpt = build_gpt2(plan, start.vocab_size, start.eos_id, start.seed)
        self.gpt.to(arguments.device)
        self.muon_adamw = MuonAdamW(self.gpt, plan)
        if start.tensors:
            copy_into(live_tensors(self.gpt, self.muon_adamw), start.tensors)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            self.muon_adamw, lambda done: rate_factor(start.step + done, plan.steps)
        )
        super().__init__(self.gpt, arguments, optimizers=(self.muon_adamw, schedule))
        self.remove_callback(PrinterCallback)
        self.add_callback(_StepEnds(self))
        self.start, self._batch_of, self._team = start, batch_of, team
        self._weights = list(self.gpt.parameters())
        self._dropout = PooledDropout(self.gpt, plan, start.seed)
        self._loss, self._targets = torch.zeros((), device=arguments.device), 0
        self._after_step: Callable[[float, int], None] = lambda loss, targets: None

    def carry_out(self, after_step: Callable[[float, int], None] | None = None) -> None:
        """`after_step` gets the whole batch's loss in nats a token, and its number of targets."""
        self._after_step = after_step or self._after_step
        with training_environment():
            self.train()

    def track(self, figures: dict[str, float]) -> None:
        """To the trackers of `--report-to`."""
        self.callback_handler.on_log(self.args, self.state, self.control, figures)

    def end_step(self) -> None:
        loss = self.accelerator.reduce(self._loss, "mean").item()
        self._loss.zero_()
        self._after_step(loss, self._targets)

    def get_train_dataloader(self) -> Any:
        return self._pieces()

    def _pieces(self) -> Iterator[dict[str, Any]]:
        rows, pieces = self.args.per_device_train_batch_size, self.start.pieces
        for step in range(self.start.step, self.start.plan.steps):
            inputs, targets = self._batch_of(step)
            self._targets = int((targets != IGNORE_INDEX).sum())
            for first in ((self._team.rank * pieces + piece) * rows for piece in range(pieces)):
                own = slice(first, first + rows)
                if first >= len(inputs):  # Nothing is left for this process, but it must take part.
                    first, own, targets = 0, slice(1), np.full_like(targets, IGNORE_INDEX)
                ids = torch.tensor(inputs[own])
                # The model shifts `labels`, and so loses a target. It leaves `shift_labels` alone.
                yield {
                    "input_ids": ids,
                    "labels": ids,
                    "shift_labels": torch.tensor(targets[own]),
                    "first_window": first,
                }

    def training_step(self, model: Any, inputs: dict[str, Any], *rest: Any, **more: Any) -> Any:
        with self._dropout.applied(self.state.global_step, inputs.pop("first_window")):
            loss = super().training_step(model, inputs, *rest, **more)
        self._loss += loss
        return loss

    def _clip_grad_norm(self, model: object) -> torch.Tensor:
        """As Trainer does, without walking through the modules three times to find the weights."""
        return torch.nn.utils.clip_grad_norm_(self._weights, self.args.max_grad_norm)

    def floating_point_ops(self, inputs: object) -> int:
        """Trainer would count the parameters again at every step."""
        return 0

    def store_flos(self) -> None:
        """Nothing was counted, so the processes have nothing to add up."""

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Trainer's closing summary would be of this sitting alone, not of a resumed run."""


class _StepEnds(TrainerCallback):
    def __init__(self, trainer: PlanTrainer) -> None:
        self._trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._trainer.state.global_step = self._trainer.start.step
        # Accelerate's wrapper is for fp16, and looks for an optional package on disk at each step.
        self._trainer.optimizer = self._trainer.muon_adamw

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._trainer.end_step()


def follow(start: TrainerSetup, team: ProcessGroup) -> None:
    with tempfile.TemporaryDirectory() as unused:
        PlanTrainer(start, lambda step: team.hear(), team, Path(unused)).carry_out()


def require_trackers(names: Sequence[str]) -> None:
    for name in names:
        require_one_of("--report-to", name, integration_utils.INTEGRATION_TO_CALLBACK)
        if name not in integration_utils.get_available_reporting_integrations():
            raise UserError(f"--report-to {name} needs that tracker: pip install {name}")
