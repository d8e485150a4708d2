"""Adapt `Trainer`, through its public hooks, to follow a plan for any causal model."""

import io
import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import (
    PreTrainedModel,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    get_constant_schedule,
)
from transformers.integrations import integration_utils
from transformers.modeling_layers import GradientCheckpointingLayer

from pipelines.models.boundaries import IGNORE_INDEX
from pipelines.models.device import best_device, explain_out_of_memory, uses_bf16
from pipelines.training.checkpoints import Checkpoint, restore
from pipelines.training.data import Batch
from pipelines.training.distributed import ProcessGroup
from pipelines.training.hardware import training_environment, trains_in_cpu_bf16
from pipelines.training.optimizer import MuonAdamW, causal_lm_loss
from pipelines.training.plan import Plan
from pipelines.training.schedule import learning_rate_factor
from tokenizer_training.errors import UserError, require_one_of

TRAINING_REMEDY = "choose a smaller --size, --context or --batch-size, with --overwrite"
_MASK_OFFSETS = 1 << 18


@dataclass(frozen=True)
class TrainerSetup:
    """All that a process needs to take part in training."""

    model: PreTrainedModel
    plan: Plan
    seed: int
    micro_batches: int
    """The gradient accumulation steps of each process."""
    checkpoint: Checkpoint
    penalty: Callable[[int], None] | None = None
    """A second loss, which adds its gradients to a step. Every process adds the same ones."""

    def to_bytes(self) -> bytes:
        """Serialize it for the workers. Plain pickling would put every copy on this one's GPU."""
        torch.save(self, buffer := io.BytesIO())
        return buffer.getvalue()


class _SingleDeviceArguments(TrainingArguments):
    @property
    def n_gpu(self) -> int:
        """Given several GPUs, Trainer would spread one process's batch over them, which is slow."""
        return min(1, super().n_gpu)


class PlanTrainer(Trainer):
    """A `Trainer` for any model, on the batch that `get_batch` gives for each step.

    With each batch come the total steps that are now planned, which set the learning rate and the
    end. Batches and dropout depend only on the step, so resuming gives the same weights.
    """

    step_loss: float
    """The last step's loss in nats per token, over the whole batch."""
    step_targets: int
    planned_steps: int
    learning_rate_factor: float

    def __init__(
        self,
        setup: TrainerSetup,
        get_batch: Callable[[int], tuple[Batch, int]],
        group: ProcessGroup,
        folder: Path,
        report_to: Sequence[str] = (),
    ) -> None:
        model, plan, first_step = setup.model, setup.plan, setup.checkpoint.record.step
        arguments = _SingleDeviceArguments(
            output_dir=str(folder),
            max_steps=sys.maxsize,  # The callback ends training, as its length may change.
            per_device_train_batch_size=math.ceil(
                plan.batch_size / (group.size * setup.micro_batches)
            ),
            gradient_accumulation_steps=setup.micro_batches,
            learning_rate=plan.muon_learning_rate,
            seed=setup.seed,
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
        self.muon_adamw = MuonAdamW(model.to(arguments.device), plan)
        if setup.checkpoint.tensors:
            restore(setup.checkpoint.tensors, model, self.muon_adamw)
            setup.checkpoint.tensors.clear()  # This frees the second copy.
        super().__init__(
            model,
            arguments,
            optimizers=(self.muon_adamw, get_constant_schedule(self.muon_adamw)),
            compute_loss_func=causal_lm_loss,
            callbacks=[_StartAndStop(self, first_step)],
        )
        self.remove_callback(PrinterCallback)
        self._get_batch, self._rank, self._penalty = get_batch, group.rank, setup.penalty
        self._uses_cpu_bf16 = trains_in_cpu_bf16(plan, arguments.device)
        self._dropout, self._summed_loss = PooledDropout(model, plan, setup.seed), 0.0

    def get_train_dataloader(self) -> Any:
        """Yield this process's micro-batches of each step that is left."""
        micro_batch_size = self.args.per_device_train_batch_size
        per_process = micro_batch_size * self.args.gradient_accumulation_steps
        first_windows = range(self._rank * per_process, (self._rank + 1) * per_process)
        for step in count(self.state.global_step):
            (inputs, targets), self.planned_steps = self._get_batch(step)
            self.learning_rate_factor = learning_rate_factor(step, self.planned_steps)
            for group in self.muon_adamw.param_groups:
                group["lr"] = self.learning_rate_factor * group["initial_lr"]
            self.step_targets = int((targets != IGNORE_INDEX).sum())
            for first in first_windows[::micro_batch_size]:
                rows = slice(first, first + micro_batch_size)
                if first >= len(inputs):  # Nothing is left for this process, but it must take part.
                    first, rows, targets = 0, slice(1), np.full_like(targets, IGNORE_INDEX)
                ids, labels = torch.tensor(inputs[rows]), torch.tensor(targets[rows])
                yield {"input_ids": ids, "labels": labels, "first_window": first}

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        """Return a step's micro-batches, and the number of targets in all processes together."""
        return list(islice(epoch_iterator, num_batches)), self.step_targets

    def training_step(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Train on a micro-batch with dropout, and after a step's last one, record its loss."""
        if self._penalty and self.accelerator.sync_gradients:
            self._penalty(self.state.global_step)
        with self._dropout.applied(self.state.global_step, inputs.pop("first_window")):
            loss: Any = super().training_step(model, inputs, *args, **kwargs)
        self._summed_loss += loss
        if self.accelerator.sync_gradients:
            self.step_loss = self.accelerator.reduce(self._summed_loss, "mean").item()
            self._summed_loss = 0.0
        return loss

    def compute_loss(self, *args: Any, **kwargs: Any) -> Any:
        """Use a CPU's bf16. Trainer's own `bf16` would also round the validation scores."""
        with torch.autocast("cpu", torch.bfloat16, enabled=self._uses_cpu_bf16):
            return super().compute_loss(*args, **kwargs)

    def track(self, metrics: dict[str, float]) -> None:
        """Send metrics to the trackers of `--report-to`."""
        self.callback_handler.on_log(self.args, self.state, self.control, metrics)

    def floating_point_ops(self, inputs: object) -> int:
        """Count nothing, since Trainer would count the parameters again at every step."""
        return 0

    def store_flos(self) -> None:
        """Do nothing, since the processes have no counts to add up."""

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Drop Trainer's closing summary, which would leave out the steps before a resume."""


@dataclass(eq=False)
class _StartAndStop(TrainerCallback):
    trainer: PlanTrainer
    first_step: int

    def on_train_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        state.global_step = self.first_step
        # Accelerate's wrapper is for fp16, and looks for an optional package on disk at each step.
        self.trainer.optimizer = self.trainer.muon_adamw

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop = state.global_step == self.trainer.planned_steps


@explain_out_of_memory(TRAINING_REMEDY)
def train_as_worker(serialized: bytes, group: ProcessGroup) -> None:
    """Train in a process that is not the main one, on the batches that the main one broadcasts."""
    setup = torch.load(io.BytesIO(serialized), best_device(), weights_only=False)
    with tempfile.TemporaryDirectory() as unused, training_environment(setup.plan):
        PlanTrainer(setup, lambda step: group.broadcast(), group, Path(unused)).train()


def require_trackers(names: Sequence[str]) -> None:
    """Refuse a `--report-to` tracker that is unknown or not installed."""
    for name in names:
        require_one_of("--report-to", name, integration_utils.INTEGRATION_TO_CALLBACK)
        if name not in integration_utils.get_available_reporting_integrations():
            raise UserError(f"--report-to {name} needs that tracker: pip install {name}")


class PooledDropout:
    """Dropout on the first block's input, and to the output of each attention and MLP.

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
