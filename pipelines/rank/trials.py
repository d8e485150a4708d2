"""Select the tokenizers of a ranking, and train each model that its folder has no scores for yet.

A second thread gives one small model almost nothing, so each core or GPU trains a model of its own.
"""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pipelines.rank.budget import CURVE_BYTES, EqualBudgetPlanner, EqualBudgetPlans, time_steps
from pipelines.rank.options import RankRequest
from pipelines.reporting.mix import repetition_warnings
from pipelines.training.data import bytes_by_corpus
from pipelines.training.options import Budget, ModelOptions, TrainingConfig
from pipelines.training.plan import CurvePoint, Plan, TokenEstimate, sample_for_epochs
from pipelines.training.planner import time_to_train
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize
from tokenizer_training.held_out.eval_text import decontaminate
from tokenizer_training.held_out.mix import expected_mix, sample_held_out
from tokenizer_training.held_out.split import Splits
from tokenizer_training.loading.arguments import to_hf_tokenizer
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.processes import ProcessPool, process_pool
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result, load_result, save_result
from tokenizer_training.store.provenance import library_versions
from tokenizer_training.store.upgrade import plan_for_key

# With more, the seeds would still decide the interval, and scoring would take time from training.
MAX_SCORED_BYTES = 120_000
_ROUND_TRIP_BYTES = 200_000
_TIMING_SHARE, _TIMING_SECONDS = 0.012, (0.3, 8)
_SEED_SPACING = 1000  # With this, --seed 1 shares no model with --seed 0.
_REMEDY = "The same command resumes from what was saved, and fewer --processes need less."


@dataclass(frozen=True, kw_only=True)
class TrialOutcome:
    """The scores of one model. A ranking's folder stores these field names."""

    part_bits: list[float]
    tokens: int
    """The tokens that it was trained on."""
    text_tokens: int
    """The tokens in the text that those were drawn from."""
    curve: list[CurvePoint]
    bytes_by_corpus: Sequence[float] = ()
    """In a mix, the bytes of each corpus that it was trained on."""


@dataclass(frozen=True)
class Trial:
    """The training and scoring of one model, with one tokenizer and seed. It keeps no weights."""

    key: str
    plan: Plan
    tokenizer: HFTokenizer
    train_text: Corpus
    eval_text: Corpus
    seed: int
    work: Path

    def __call__(self, progress: Progress) -> TrialOutcome:
        from pipelines.models.scoring import score_text
        from pipelines.training.train import train

        plan, tokenizer, folder = self.plan, self.tokenizer, self.work / f"training-{self.key}"
        folder.mkdir(exist_ok=True)
        curve_text = self.eval_text.sample(CURVE_BYTES, 0)
        splits = Splits(self.train_text, curve_text, curve_text.excluding(curve_text), 0)
        config = TrainingConfig(
            model=ModelOptions(), budget=Budget(steps=plan.steps), seed=self.seed, trial_plan=plan
        )
        trained = train(splits, tokenizer, config, folder, progress=progress)
        model, stride = trained.model.eval(), plan.context // 2
        loss = score_text(model, tokenizer, self.eval_text, plan.context, stride, count_eos=True)
        shutil.rmtree(folder)
        return TrialOutcome(
            part_bits=loss.part_bits.tolist(),
            tokens=trained.record.tokens,
            text_tokens=trained.windows.tokens,
            curve=trained.record.curve,
            bytes_by_corpus=bytes_by_corpus(trained.windows, plan),
        )


class Ranking:
    """The tokenizers that can be ranked fairly, the text that they share, and their models."""

    def __init__(
        self, splits: Splits, request: RankRequest, work: Path, progress: Progress
    ) -> None:
        self.splits, self.request, self.work, self.progress = splits, request, work, progress
        self.tokenizers: dict[str, HFTokenizer] = {}
        self.excluded: dict[str, str] = {}
        """The reason for each tokenizer that cannot be ranked."""
        self.outcomes: dict[str, dict[int, TrialOutcome]] = {}
        """For each tokenizer, the outcome of each seed."""

    def select(self, tokenizers: Sequence[AbstractTokenizer]) -> None:
        """Keep the lossless tokenizers, and draw held-out text that none of them was trained on."""
        splits, split, excluded = self.splits, self.request.split, self.excluded
        self.progress(Step("Checking the tokenizers"))
        if not len(splits.as_assigned(split)):
            raise UserError(
                f"rank needs {split} text, and there is none. Give a --holdout above 0, or "
                "--validation CORPUS."
            )
        unseen = decontaminate(splits, split, {t.name: t.contamination for t in tokenizers})
        sample = sample_held_out(unseen.text, MAX_SCORED_BYTES, self.request.seed)
        self.eval_text = replace(unseen, text=sample)
        for note in unseen.notes:
            self.progress(Note(note))
        chunks = [*sample.chunks(), *splits.train.sample(_ROUND_TRIP_BYTES, 0).chunks()]
        for loaded in tokenizers:
            try:
                tokenizer = to_hf_tokenizer(loaded)
            except UserError as error:  # Its message begins with the name.
                excluded[loaded.name] = f"It{str(error).removeprefix(loaded.name)}"
                continue
            name = tokenizer.name
            if tokenizer.is_lossy_by_design or not all(
                encoded.is_exact for encoded in tokenizer.encode_chunks(chunks, with_spans=False)
            ):
                excluded[name] = "Lossy: text that it drops or changes would cost no bits."
            else:  # The contamination index is large, and the workers have no use for it.
                self.tokenizers[name] = replace(tokenizer.with_eos_token(), contamination=None)
        if not self.tokenizers:
            reasons = " ".join(f"{name}: {reason}" for name, reason in excluded.items())
            raise UserError(f"No tokenizer can be ranked. {reasons} Give a lossless one with -t.")
        self.estimates = {n: TokenEstimate.of(splits.train, t) for n, t in self.tokenizers.items()}

    def train(self) -> None:
        """Plan the models, train them in parallel, and store each outcome in `work`."""
        splits, request, progress = self.splits, self.request, self.progress
        progress(Step("Planning"))
        from pipelines.training.hardware import detect_machine, worker_environments

        self.machine, options = detect_machine(1), request.options
        workers = worker_environments(options.processes, len(self.tokenizers) * options.seeds)
        tokenizers = [(name, each.fingerprint) for name, each in self.tokenizers.items()]
        key = fingerprint(request.settings, tokenizers, splits.train.sources, splits.settings)
        with process_pool(workers, _REMEDY) if len(workers) > 1 else nullcontext() as pool:
            path = self.work / f"plan-{key}.json"
            self.planned = cached_result(path, key, EqualBudgetPlans, partial(self._plan, pool))
            epochs = max(self.estimates[n].epochs(plan) for n, plan in self.planned.plans.items())
            self.train_text = sample_for_epochs(epochs, splits.train, request.seed)
            trials = list(self._trials())
            progress(Note(_describe_plans(self.planned, len(trials))))
            mix = expected_mix(splits.train, epochs)
            for warning in repetition_warnings(mix, "the models may memorize it"):
                progress(Note(warning))
            outcomes = _run_trials(trials, pool, progress)
        for trial in trials:
            self.outcomes.setdefault(trial.tokenizer.name, {})[trial.seed] = outcomes[trial.key]

    def _plan(self, pool: ProcessPool | None) -> EqualBudgetPlans:
        request, machine, workers = self.request, self.machine, pool.size if pool else 1
        minutes = request.options.budget_for(len(self.tokenizers)).minutes or 0
        timing_seconds = float(np.clip(_TIMING_SHARE * 60 * minutes, *_TIMING_SECONDS))

        def seconds_per_step(plan: Plan, vocab_sizes: Sequence[int]) -> list[float]:
            task = partial(time_steps, plan, vocab_sizes, machine, timing_seconds, 1)
            # All workers are timed at once, since cores that are all busy are slower than one.
            timings = [each for _, each in pool.run([task] * workers)] if pool else [task(silent)]
            return list(np.mean(timings, axis=0))

        def seconds_left(minutes: float) -> float:
            return time_to_train(60 * minutes, time.perf_counter() - request.started)

        free = machine.free_bytes // workers if machine.device == "cpu" else machine.free_bytes
        return EqualBudgetPlanner(
            model=request.model,
            options=request.options,
            machine=replace(machine, free_bytes=free),
            workers=workers,
            scored_bytes=self.eval_text.text.bytes,
            step_costs=seconds_per_step,
            budget_left=seconds_left,
        ).plan(self.estimates)

    def _trials(self) -> Iterator[Trial]:
        eval_text, seeds, earlier = self.eval_text.text, self.request.options.seeds, list[str]()
        libraries = library_versions("tokenizers", "torch", "transformers")
        texts = self.train_text.selection_fingerprint, eval_text.passage_hashes.tobytes()
        shared_key = fingerprint(*texts, self.machine.device, libraries)
        for name, plan in self.planned.plans.items():
            tokenizer = self.tokenizers[name]
            # A tokenizer that is given twice gets other seeds, which shows what chance alone does.
            first = _SEED_SPACING * self.request.seed + seeds * earlier.count(tokenizer.fingerprint)
            earlier.append(tokenizer.fingerprint)
            for seed in (number % 2**32 for number in range(first, first + seeds)):
                key = fingerprint(shared_key, plan_for_key(plan), tokenizer.fingerprint, seed)
                yield Trial(key, plan, tokenizer, self.train_text, eval_text, seed, self.work)


def _run_trials(
    trials: Sequence[Trial], pool: ProcessPool | None, progress: Progress
) -> dict[str, TrialOutcome]:
    paths = {trial.key: trial.work / f"scores-{trial.key}.json" for trial in trials}
    stored = {key: load_result(path, key, TrialOutcome) for key, path in paths.items()}
    if outcomes := {key: outcome for key, outcome in stored.items() if outcome}:
        progress(Note(f"Already trained: {len(outcomes)} of the {len(trials)} models."))
    # The longest go first, so that short ones fill the time at the end.
    missing = sorted((t for t in trials if t.key not in outcomes), key=lambda t: -t.plan.steps)
    steps_done, total_steps = dict[str, int](), sum(trial.plan.steps for trial in missing)

    def on_event(trial: Trial, event: Note | Step | TrialOutcome) -> None:
        if isinstance(event, Note):
            progress(Note(f"{trial.tokenizer.name}, seed {trial.seed}: {event.text}"))
        elif isinstance(event, Step):
            steps_done[trial.key] = event.done
            detail = f"{len(outcomes)} of {pluralize(len(trials), 'model')} done"
            progress(Step("Ranking", sum(steps_done.values()), total_steps, detail))
        else:
            save_result(paths[trial.key], trial.key, event)
            outcomes[trial.key] = event

    if pool:
        for index, event in pool.stream(missing):
            on_event(missing[index], event)
    else:
        for trial in missing:
            on_event(trial, trial(partial(on_event, trial)))
    return outcomes


def _describe_plans(planned: EqualBudgetPlans, models: int) -> str:
    steps, size = [plan.steps for plan in planned.plans.values()], planned.leading.size
    start = f"{min(steps):,} to " if min(steps) < max(steps) else ""
    length = start + pluralize(max(steps), "step")
    return f"Ranking with {pluralize(models, 'model')} of size {size}, for {length} each."
