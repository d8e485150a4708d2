"""Train a model whose vocabulary has changed to do as its base does, on text without labels."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from pipelines.models.device import explain_out_of_memory
from pipelines.training.adapting import Adaptation, weight_scales
from pipelines.training.checkpoints import Checkpoint, TrainingRecord, restore, state_tensors
from pipelines.training.hardware import autocast
from pipelines.training.matching import Objective, Rows
from pipelines.training.options import Budget
from pipelines.training.result import Distillation
from pipelines.training.schedule import learning_rate_factor, without_pause
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import CHECKPOINT_FILE
from tokenizer_training.store.provenance import Provenance

_MAX_EPOCHS, _CPU_TOKENS_PER_STEP, _GPU_TOKENS_PER_STEP = 10, 512, 8192
# These learning rates are multiples of the weights' standard deviation.
_ROW_RATE, _LORA_RATE = 0.03, 0.01
_CHECKPOINT_SECONDS, _SCHEDULE_STEPS, _SORTED_EXAMPLES = 20, 1000, 256


@explain_out_of_memory()
def distil(
    objective: Objective,
    validate: Callable[[], float],
    budget: Budget,
    work: Path,
    provenance: Provenance,
    progress: Progress,
) -> Distillation | None:
    """Train the student's new rows, or else LoRA, and undo that unless it validates better.

    An interrupted call with the same provenance resumes from its checkpoint in `work`.
    """
    if not (examples := objective.examples):
        progress(
            Note("The training text has no changed tokens to learn from, so nothing is trained.")
        )
        return None
    before, model, seed = validate(), objective.trained, provenance.settings["seed"]
    new_ids = range(objective.base_tokenizer.vocab_size, objective.tokenizer.vocab_size)
    row_scale, hidden_scale = weight_scales(model)
    peak = _ROW_RATE * row_scale if new_ids else _LORA_RATE * hidden_scale
    adaptation = Adaptation(model, "new-tokens" if new_ids else "lora", new_ids, seed)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, peak)

    key = fingerprint(provenance.settings, [source.fingerprint for source in provenance.sources])
    checkpoint = Checkpoint.resume(work / CHECKPOINT_FILE, TrainingRecord(key=key), (), progress)
    if (record := checkpoint.record).step:
        restore(checkpoint.tensors, model)
        progress(Note(f"Resuming from step {record.step:,}."))
    tokens = _CPU_TOKENS_PER_STEP if model.device.type == "cpu" else _GPU_TOKENS_PER_STEP
    batches = _batches(examples, tokens, np.random.default_rng([seed, record.step]))

    def share_done() -> float:
        if budget.steps:
            return record.step / budget.steps
        epochs = record.examples / len(examples) / (budget.epochs or _MAX_EPOCHS)
        return max(epochs, record.seconds / 60 / (budget.minutes or math.inf))

    saved_at = record.seconds
    while (place := int(share_done() * _SCHEDULE_STEPS)) < _SCHEDULE_STEPS:
        progress(Step("Distilling", place, _SCHEDULE_STEPS))
        started, batch = time.perf_counter(), next(batches)
        optimizer.param_groups[0]["lr"] = peak * learning_rate_factor(place, _SCHEDULE_STEPS)
        with autocast(model):
            loss = objective.loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds = time.perf_counter() - started
        record.seconds += without_pause(seconds, record.seconds / max(record.step, 1) or seconds)
        record.step, record.examples = record.step + 1, record.examples + len(batch)
        if record.seconds > saved_at + _CHECKPOINT_SECONDS or share_done() >= 1:
            Checkpoint(record, state_tensors(model)).save(work / CHECKPOINT_FILE)
            saved_at = record.seconds

    if not (is_kept := (after := validate()) < before):
        for parameter in parameters:  # They hold only the change.
            parameter.data.zero_()
    adaptation.merge()
    return Distillation(
        steps=record.step,
        epochs=record.examples / len(examples),
        seconds=record.seconds,
        loss_before=before,
        loss_after=after if math.isfinite(after) else None,
        is_kept=is_kept,
    )


def _batches(
    examples: list[Rows], tokens: int, random: np.random.Generator
) -> Iterator[list[Rows]]:
    """Yield batches of about so many tokens without end, each of examples of similar length."""
    while True:
        order = random.permutation(len(examples))
        for pool in np.array_split(order, 1 + len(examples) // _SORTED_EXAMPLES):
            waiting = sorted((examples[index] for index in pool), key=lambda rows: len(rows[1]))
            batches = []
            while waiting:
                size = max(1, round(tokens / len(waiting[-1][1])))
                batches.append(waiting[-size:])
                del waiting[-size:]
            yield from (batches[index] for index in random.permutation(len(batches)))
