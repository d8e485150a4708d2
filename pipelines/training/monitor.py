"""The callback that validates, replans, saves checkpoints, and stops a run that diverges."""

import math
import statistics
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, TrainerCallback

from pipelines.models.scoring import TextLoss, score_text
from pipelines.training.checkpoints import Checkpoint, restore, state_tensors
from pipelines.training.distributed import SavedInterrupt
from pipelines.training.plan import ContinuedPlan, CurvePoint, Plan
from pipelines.training.schedule import Replanner, TimeLimit, without_pause
from pipelines.training.trainer import PlanTrainer
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import abbreviate
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent

_SECONDS_BETWEEN_SAVES, _MAX_TIME_SHARE_FOR_SAVING = 5, 0.02
_SECONDS_BETWEEN_REPORTS, _STEPS_BETWEEN_LOGS = 0.2, 10
# A run has diverged at this many times an untrained model's loss, with some steps to recover.
_MAX_TRAIN_LOSS_RATIO, _MAX_VALIDATION_LOSS_RATIO, _PATIENCE_STEPS = 1.2, 2, 20
# Validating a token costs a third of training on one, so this is 2% of the time.
_VALIDATED_TOKEN_SHARE, _MIN_VALIDATIONS, _MAX_VALIDATIONS = 0.06, 4, 20


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """What `train` has settled before the first step."""

    plan: Plan
    """The plan as training begins. Its schedule may end after another number of steps."""
    tokenizer: HFTokenizer
    validation: Corpus
    checkpoint_path: Path
    checkpoint_steps: int | None
    keeps_best_weights: bool
    """Whether to keep the weights with the lowest validation loss, or else the last ones."""
    time_limit: TimeLimit | None


class DivergenceError(UserError):
    """The loss has blown up, and resuming would only repeat that."""

    has_earlier_weights = False
    """Whether the model now holds sound weights from an earlier step."""


@dataclass(eq=False)
class Monitor(TrainerCallback):
    """The monitor runs in the main process after each step, and updates the checkpoint's record."""

    trainer: PlanTrainer
    model: PreTrainedModel
    job: TrainingJob
    checkpoint: Checkpoint
    interrupted: threading.Event
    progress: Progress

    def __post_init__(self) -> None:
        self.record, self._replanner = self.checkpoint.record, None
        validations = _count_validations(self.job)
        self._steps_between_validations = math.ceil(self.job.plan.steps / validations)
        if limit := self.job.time_limit:
            if not self.record.step:
                self.record.allowed_seconds = limit.seconds_left()
            if self.record.allowed_seconds:
                self._replanner = Replanner(self.record.allowed_seconds, limit.max_steps)
        self._recent_losses: deque[float] = deque(maxlen=_STEPS_BETWEEN_LOGS)
        self._last_step_time = self._last_report_time = time.perf_counter()
        self._next_save_time = self._last_step_time + _SECONDS_BETWEEN_SAVES / 2

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        """Make up for a validation that a signal cut short."""
        self.validate_if_due()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        """Record the step, and then do whatever is due."""
        record, loss = self.record, self.trainer.step_loss
        record.step, record.tokens = record.step + 1, record.tokens + self.trainer.step_targets
        record.summed_loss += loss
        self._recent_losses.append(loss)
        self._check_loss(loss)
        self.validate_if_due()
        now = self._count_time()
        if self._replanner:
            record.schedule = self._replanner.update(record.schedule, record.step, record.seconds)
        self._stop_if_interrupted()
        every = self.job.checkpoint_steps
        is_save_due = record.step % every == 0 if every else now > self._next_save_time
        if is_save_due and record.step < record.schedule.steps:
            self._save_checkpoint()
        self._report_progress(now)

    def validate_if_due(self) -> None:
        """Validate, if this is one of the steps for that and it has not been done."""
        record = self.record
        is_due = (self.job.plan.steps - record.step) % self._steps_between_validations == 0
        if (is_due or record.step == record.schedule.steps) and record.step > self._validated_step:
            self._validate()

    @property
    def _validated_step(self) -> int:
        return self.record.curve[-1].step if self.record.curve else 0

    def _count_time(self) -> float:
        """Add the time since the last call to the record, and return the present time."""
        record, now = self.record, time.perf_counter()
        seconds, self._last_step_time = now - self._last_step_time, now
        if self._replanner and record.step > 1:
            seconds = without_pause(seconds, record.seconds / (record.step - 1))
        record.seconds += seconds
        return now

    def _stop_if_interrupted(self, _: object = None) -> None:
        if self.interrupted.is_set():
            self._count_time()
            self._save_checkpoint()
            raise SavedInterrupt

    def restore_kept_weights(self) -> None:
        """Give the model the weights that validated best, unless even those have diverged."""
        if self.checkpoint.kept_weights and not self._restore_if_sound():
            raise self._divergence_error(f"the validation loss is {self.record.best_loss:.1f}")

    def _restore_if_sound(self) -> bool:
        best_loss = self.record.best_loss
        limit = _MAX_VALIDATION_LOSS_RATIO * self._untrained_loss
        if is_sound := best_loss is not None and best_loss < limit:
            restore(self.checkpoint.kept_weights, self.model)
        return is_sound

    @property
    def _untrained_loss(self) -> float:
        """A trained model's first batch may be far easier than the rest, so it sets no limit."""
        return max(self.record.first_loss, math.log(self.job.tokenizer.vocab_size))

    def _check_loss(self, loss: float) -> None:
        record = self.record
        record.first_loss = record.first_loss or loss
        is_high = loss > _MAX_TRAIN_LOSS_RATIO * self._untrained_loss
        record.high_losses = record.high_losses + 1 if is_high else 0
        patience = min(_PATIENCE_STEPS, math.ceil(self.job.plan.steps / 2))
        if not math.isfinite(loss) or record.high_losses >= patience:
            raise self._divergence_error(
                f"the loss went from {record.first_loss:.1f} to {loss:.1f}"
            )

    def _divergence_error(self, symptom: str) -> DivergenceError:
        plan = self.job.plan
        hidden = f"--muon-learning-rate {min(plan.muon_learning_rate / 3, 0.02):.2g}"
        if isinstance(plan, ContinuedPlan) and plan.weights == "lora":
            hidden = f"--lora-learning-rate {min(plan.lora_learning_rate / 3, 0.001):.2g}"
        error = DivergenceError(
            f"Training diverged at step {self.record.step:,}: {symptom}. Lower the learning rates, "
            f"as in {hidden} "
            f"--adamw-learning-rate {min(plan.adamw_learning_rate / 3, 0.01):.2g}, or raise "
            "--batch-size."
        )
        error.has_earlier_weights = self._restore_if_sound()
        return error

    def _validate(self) -> None:
        record, job, weights = self.record, self.job, state_tensors(self.model)
        if not torch.stack([weight.sum() for weight in weights.values()]).isfinite().all():
            raise self._divergence_error("some weights are no longer numbers")
        bits_per_byte = None
        if len(job.validation):
            # A large model may validate for longer than a scheduler waits after its SIGTERM.
            pooled = validation_loss(self.model.eval(), job, self._stop_if_interrupted)
            loss = pooled.weighted(job.validation)
            if (bits_per_byte := loss.bits_per_byte) is not None:
                self.trainer.track({"eval_bits_per_byte": bits_per_byte})
            # The loss per token decides, since a lossy tokenizer has no bits per byte.
            is_best = record.best_loss is None or loss.nats_per_token < record.best_loss
            if is_best or not job.keeps_best_weights:
                record.best_step, record.best_loss = record.step, loss.nats_per_token
                losses = pooled.by_source(job.validation) if job.validation.shares else []
                record.best_by_corpus = [loss.bits_per_byte if loss else None for loss in losses]
                self.checkpoint.kept_weights = {
                    n: w.to("cpu", copy=True) for n, w in weights.items()
                }
        mean_loss = record.summed_loss / (record.step - self._validated_step)
        point = CurvePoint(step=record.step, loss=mean_loss, validation_bits_per_byte=bits_per_byte)
        record.curve.append(point)
        record.summed_loss = 0.0

    def _save_checkpoint(self) -> None:
        started = time.perf_counter()
        tensors = state_tensors(self.model, self.trainer.muon_adamw)
        replace(self.checkpoint, tensors=tensors).save(self.job.checkpoint_path)
        affordable_wait = (time.perf_counter() - started) / _MAX_TIME_SHARE_FOR_SAVING
        self._next_save_time = started + max(_SECONDS_BETWEEN_SAVES, affordable_wait)

    def _report_progress(self, now: float) -> None:
        record, steps = self.record, self.record.schedule.steps
        is_last = record.step == steps
        loss, speed = statistics.fmean(self._recent_losses), record.tokens / record.seconds
        if is_last or record.step % _STEPS_BETWEEN_LOGS == 0:
            peak = self.trainer.muon_adamw.param_groups[0]["initial_lr"]
            rate = self.trainer.learning_rate_factor * peak
            self.trainer.track({"loss": loss, "learning_rate": rate, "tokens_per_second": speed})
        if is_last or now - self._last_report_time > _SECONDS_BETWEEN_REPORTS:
            bits = record.curve[-1].validation_bits_per_byte if record.curve else None
            validation = "" if bits is None else f"val {bits:.3f} bits/byte, "
            detail = f"loss {loss:.2f}, {validation}{abbreviate(speed)} tokens/s"
            self.progress(Step("Pretraining", record.step, steps, detail))
            self._last_report_time = now


def validation_loss(
    model: PreTrainedModel, job: TrainingJob, progress: Progress = silent
) -> TextLoss:
    """Score a model on the job's validation text, in windows that do not overlap."""
    context = job.plan.context
    return score_text(model, job.tokenizer, job.validation, context, context, progress=progress)


def _count_validations(job: TrainingJob) -> int:
    rows = job.tokenizer.encode([chunk.text for chunk in job.validation.chunks()])
    affordable_tokens = _VALIDATED_TOKEN_SHARE * job.plan.steps * job.plan.tokens_per_step
    count = round(affordable_tokens / max(1, sum(map(len, rows))))
    # A trained model is large for its budget, and four validations could take a third of it.
    fewest = 1 if isinstance(job.plan, ContinuedPlan) else _MIN_VALIDATIONS
    return min(max(count, fewest), _MAX_VALIDATIONS)
