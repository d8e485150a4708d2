"""Train and score each model of a ranking that its folder has no scores for yet.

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
from pipelines.rank.candidates import RankingInputs
from pipelines.rank.options import RankRequest
from pipelines.reporting.mix import repetition_warnings
from pipelines.training.data import bytes_by_corpus
from pipelines.training.options import Budget, ModelOptions, TrainingConfig
from pipelines.training.plan import CurvePoint, Machine, Plan, sample_for_epochs
from pipelines.training.planner import time_to_train
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.formatting import pluralize
from tokenizer_training.held_out.mix import expected_mix
from tokenizer_training.held_out.split import Splits
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.processes import ProcessPool, process_pool
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result, load_result, save_result
from tokenizer_training.store.provenance import library_versions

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
class RankingOutcomes:
    """The plans of a ranking, and the outcome of each model."""

    planned: EqualBudgetPlans
    train_text: Corpus
    device: str
    by_tokenizer: dict[str, dict[int, TrialOutcome]]
    """For each tokenizer, the outcome of each seed."""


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


def train_candidates(
    candidates: RankingInputs, request: RankRequest, work: Path, progress: Progress
) -> RankingOutcomes:
    """Plan a ranking, train its models in parallel, and store each outcome in `work`."""
    progress(Step("Planning"))
    from pipelines.training.hardware import detect_machine, worker_environments

    machine, splits, options = detect_machine(1), candidates.splits, request.options
    models = len(candidates.tokenizers) * options.seeds
    environments = worker_environments(options.processes, models)
    tokenizers = [(name, each.fingerprint) for name, each in candidates.tokenizers.items()]
    key = fingerprint(request.settings, tokenizers, splits.train.sources, splits.settings)
    with process_pool(environments, _REMEDY) if len(environments) > 1 else nullcontext() as pool:
        make_plans = partial(_make_plans, candidates, request, machine, pool)
        planned = cached_result(work / f"plan-{key}.json", key, EqualBudgetPlans, make_plans)
        estimates = candidates.estimates
        epochs = max(estimates[name].epochs(plan) for name, plan in planned.plans.items())
        train_text = sample_for_epochs(epochs, splits.train, request.seed)
        trials = list(_trials(candidates, planned, train_text, request, machine, work))
        progress(Note(_describe_plans(planned, len(trials))))
        mix = expected_mix(splits.train, epochs)
        for warning in repetition_warnings(mix, "the models may memorize it"):
            progress(Note(warning))
        outcomes = _run_trials(trials, pool, progress)
    by_tokenizer: dict[str, dict[int, TrialOutcome]] = {name: {} for name in planned.plans}
    for trial in trials:
        by_tokenizer[trial.tokenizer.name][trial.seed] = outcomes[trial.key]
    return RankingOutcomes(planned, train_text, machine.device, by_tokenizer)


def _make_plans(
    candidates: RankingInputs, request: RankRequest, machine: Machine, pool: ProcessPool | None
) -> EqualBudgetPlans:
    workers = pool.size if pool else 1
    minutes = request.options.budget_for(len(candidates.tokenizers)).minutes or 0
    timing_seconds = float(np.clip(_TIMING_SHARE * 60 * minutes, *_TIMING_SECONDS))

    def seconds_per_step(plan: Plan, vocab_sizes: Sequence[int]) -> list[float]:
        task = partial(time_steps, plan, vocab_sizes, machine, timing_seconds, 1)
        # All workers are timed at once, since cores that are all busy are slower than one alone.
        timings = [seconds for _, seconds in pool.run([task] * workers)] if pool else [task(silent)]
        return list(np.mean(timings, axis=0))

    def seconds_left(minutes: float) -> float:
        return time_to_train(60 * minutes, time.perf_counter() - request.started)

    free_bytes = machine.free_bytes // workers if machine.device == "cpu" else machine.free_bytes
    return EqualBudgetPlanner(
        model=request.model,
        options=request.options,
        machine=replace(machine, free_bytes=free_bytes),
        workers=workers,
        scored_bytes=candidates.eval_text.text.bytes,
        step_costs=seconds_per_step,
        budget_left=seconds_left,
    ).plan(candidates.estimates)


def _trials(
    candidates: RankingInputs,
    planned: EqualBudgetPlans,
    train_text: Corpus,
    request: RankRequest,
    machine: Machine,
    work: Path,
) -> Iterator[Trial]:
    eval_text, seeds, earlier = candidates.eval_text.text, request.options.seeds, list[str]()
    libraries = library_versions("tokenizers", "torch", "transformers")
    texts = train_text.selection_fingerprint, eval_text.passage_hashes.tobytes()
    shared_key = fingerprint(*texts, machine.device, libraries)
    for name, plan in planned.plans.items():
        tokenizer = candidates.tokenizers[name]
        # A tokenizer that is given twice gets other seeds, which shows what chance alone does.
        first = _SEED_SPACING * request.seed + seeds * earlier.count(tokenizer.fingerprint)
        earlier.append(tokenizer.fingerprint)
        for seed in (number % 2**32 for number in range(first, first + seeds)):
            key = fingerprint(shared_key, plan, tokenizer.fingerprint, seed)
            yield Trial(key, plan, tokenizer, train_text, eval_text, seed, work)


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
