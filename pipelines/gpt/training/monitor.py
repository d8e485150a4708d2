"""What the leader does between steps: report, validate, save, and stop a run that has diverged."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import GPT2LMHeadModel

from pipelines.gpt.scoring import TextLoss
from pipelines.gpt.training.checkpoints import Checkpoint, copy_into, live_tensors
from pipelines.gpt.training.plan import CurvePoint
from pipelines.gpt.training.signals import SavedInterrupt, StopRequest
from pipelines.gpt.training.trainer import PlanTrainer
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Progress, Step

_SECONDS_BETWEEN_SAVES, _MAX_SHARE_FOR_SAVING = 5, 0.02
_SECONDS_BETWEEN_REPORTS, _STEPS_BETWEEN_LOGS = 0.2, 10
# These are multiples of the first loss.
_HIGH_LOSS, _HIGH_VALIDATION_LOSS = 1.2, 2
_MAX_HIGH_LOSSES = 20


class DivergenceError(UserError):
    """Resuming would only repeat it."""

    earlier_model: GPT2LMHeadModel | None = None
    """With the weights that had validated best, if any were sound."""


class Monitor:
    def __init__(
        self,
        trainer: PlanTrainer,
        checkpoint: Checkpoint,
        path: Path,
        *,
        checkpoint_steps: int | None,
        validate: Callable[[], TextLoss | None],
        validations: int,
        keeps_best: bool,
        progress: Progress,
    ) -> None:
        self._trainer, self._plan, self._path = trainer, trainer.start.plan, path
        self.record, self._best = checkpoint.record, checkpoint.best
        self._checkpoint_steps, self._validate = checkpoint_steps, validate
        self._validation_steps = math.ceil(self._plan.steps / validations)
        self._keeps_best, self._progress = keeps_best, progress
        self._stop = StopRequest()
        self._recent_losses: list[float] = []
        self._last_time = self._last_report = time.perf_counter()
        self._next_save = self._last_time + _SECONDS_BETWEEN_SAVES / 2

    def run(self) -> None:
        """Leaves the model with the weights that are kept."""
        with self._stop:
            self._trainer.carry_out(self._after_step)
        if self._best and not self._has_sound_best:
            raise self._divergence(f"the validation loss is {self.record.best_loss:.1f}")
        if self._best:
            copy_into(live_tensors(self._trainer.gpt), self._best)

    @property
    def _has_sound_best(self) -> bool:
        best = self.record.best_loss
        return best is not None and best < _HIGH_VALIDATION_LOSS * self.record.first_loss

    @property
    def kept(self) -> CurvePoint:
        step = self.record.best_step or self._plan.steps
        return next(point for point in self.record.curve if point.step == step)

    def _after_step(self, loss: float, targets: int) -> None:
        record = self.record
        record.step, record.tokens = record.step + 1, record.tokens + targets
        record.summed_loss += loss
        self._recent_losses = [*self._recent_losses[1 - _STEPS_BETWEEN_LOGS :], loss]
        self._check(loss)
        if (self._plan.steps - record.step) % self._validation_steps == 0:
            self._add_point()
        now = time.perf_counter()
        record.seconds, self._last_time = record.seconds + now - self._last_time, now
        is_due = now > self._next_save
        if self._checkpoint_steps:
            is_due = record.step % self._checkpoint_steps == 0
        if (is_due or self._stop.is_made) and record.step < self._plan.steps:
            self._save()
        self._report(now)
        if self._stop.is_made and record.step < self._plan.steps:
            raise SavedInterrupt

    def _check(self, loss: float) -> None:
        record = self.record
        record.first_loss = record.first_loss or loss
        record.high_losses = (record.high_losses + 1) * (loss > _HIGH_LOSS * record.first_loss)
        patience = min(_MAX_HIGH_LOSSES, math.ceil(self._plan.steps / 2))
        if not math.isfinite(loss) or record.high_losses >= patience:
            raise self._divergence(f"the loss went from {record.first_loss:.1f} to {loss:.1f}")

    def _divergence(self, sign: str) -> DivergenceError:
        error = DivergenceError(
            f"Training diverged at step {self.record.step:,}: {sign}. Lower the learning rates, as "
            f"in --muon-learning-rate {min(self._plan.muon_learning_rate / 3, 0.02):.2g} "
            f"--adamw-learning-rate {min(self._plan.adamw_learning_rate / 3, 0.01):.2g}, or raise "
            "--batch-size."
        )
        if self._has_sound_best:
            copy_into(live_tensors(self._trainer.gpt), self._best)
            error.earlier_model = self._trainer.gpt
        return error

    def _add_point(self) -> None:
        record, model = self.record, self._trainer.gpt
        weights = live_tensors(model)
        if not torch.stack([weight.sum() for weight in weights.values()]).isfinite().all():
            raise self._divergence("some weights are no longer numbers")
        model.eval()
        scored = self._validate()
        steps = record.step - (record.curve[-1].step if record.curve else 0)
        bits = scored.bits_per_byte if scored else None
        record.curve.append(
            CurvePoint(
                step=record.step, loss=record.summed_loss / steps, validation_bits_per_byte=bits
            )
        )
        record.summed_loss = 0.0
        if bits is not None:
            self._trainer.track({"eval_bits_per_byte": bits})
        # By the loss, which a lossy tokenizer has too.
        is_best = scored and (record.best_loss is None or scored.loss < record.best_loss)
        if scored and (is_best or not self._keeps_best):
            record.best_step, record.best_loss = record.step, scored.loss
            self._best = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def _save(self) -> None:
        started = time.perf_counter()
        tensors = live_tensors(self._trainer.gpt, self._trainer.muon_adamw)
        Checkpoint(self.record, tensors, self._best).save(self._path)
        took = time.perf_counter() - started
        self._next_save = started + max(_SECONDS_BETWEEN_SAVES, took / _MAX_SHARE_FOR_SAVING)

    def _report(self, now: float) -> None:
        record, is_last = self.record, self.record.step == self._plan.steps
        loss = sum(self._recent_losses) / len(self._recent_losses)
        speed = record.tokens / record.seconds
        if is_last or record.step % _STEPS_BETWEEN_LOGS == 0:
            rate = self._trainer.muon_adamw.param_groups[0]["lr"]
            self._trainer.track({"loss": loss, "learning_rate": rate, "tokens_per_second": speed})
        if is_last or now - self._last_report > _SECONDS_BETWEEN_REPORTS:
            bits = record.curve[-1].validation_bits_per_byte if record.curve else None
            validation = "" if bits is None else f"val {bits:.3f} bits/byte, "
            detail = f"loss {loss:.2f}, {validation}{speed / 1000:.1f}k tokens/s"
            self._progress(Step("Pretraining", record.step, self._plan.steps, detail))
            self._last_report = now
