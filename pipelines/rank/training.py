"""Plans the models of a ranking, and trains those that its folder has no scores of yet."""

import math
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipelines.gpt.training.options import LaunchOptions
from pipelines.gpt.training.plan import CurvePoint, Machine, Plan
from pipelines.gpt.training.planning import planned_epochs, sample_for_epochs, time_to_train
from pipelines.gpt.training.windows import Windows, encode_corpus
from pipelines.rank.candidates import Candidates
from pipelines.rank.options import RankRequest
from pipelines.rank.planning import CURVE_BYTES, EqualBudgetPlanner, EqualBudgetPlans, StepTimer
from pipelines.rank.workers import Workers, side_by_side
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.store.cache import cached_result, load_result, save_result
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import library_versions

_SHARE_FOR_TIMING, _BRIEF_TIMING, _LONGEST_TIMING = 0.012, 0.3, 8
_SEEDS_APART = 1000  # So that --seed 1 shares no model with --seed 0.


@dataclass(frozen=True, kw_only=True)
class TrialOutcome:
    part_bits: list[float]
    tokens: int
    """Trained on."""
    text_tokens: int
    """In the text that those were drawn from."""
    curve: list[CurvePoint]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One model, trained and scored. Its weights are not kept."""

    key: str
    plan: Plan
    tokenizer: HFTokenizer
    text: Corpus
    held_out: Corpus
    seed: int
    machine: Machine
    folder: Path
    """For its checkpoint."""

    def __call__(self, progress: Progress) -> TrialOutcome:
        from pipelines.gpt.scoring import score_text
        from pipelines.gpt.training.distributed import ALONE
        from pipelines.gpt.training.train import TrainingJob, train_model

        plan, stream = self.plan, encode_corpus(self.text, self.tokenizer)
        self.folder.mkdir(exist_ok=True)
        job = TrainingJob(
            key=self.key,
            plan=plan,
            tokenizer=self.tokenizer,
            windows=Windows(stream, plan.context, plan.train_stride),
            validation=self.held_out.sample(CURVE_BYTES, 0),
            seed=self.seed,
            checkpoint=self.folder / "checkpoint.safetensors",
            # Weights that were picked on the held-out text would be flattered by it.
            keeps_best=False,
        )
        trained = train_model(job, LaunchOptions(), self.machine, ALONE, progress)
        scored = score_text(
            trained.model.eval(),
            self.tokenizer,
            self.held_out,
            context=plan.context,
            stride=plan.context // 2,
            count_eos=True,
        )
        shutil.rmtree(self.folder)
        return TrialOutcome(
            part_bits=(scored.part_nats / math.log(2)).tolist(),
            tokens=trained.record.tokens,
            text_tokens=len(stream.ids),
            curve=trained.record.curve,
        )


@dataclass(frozen=True)
class RankingOutcomes:
    fair: EqualBudgetPlans
    text: Corpus
    """What the models were trained on."""
    outcomes: dict[str, dict[int, TrialOutcome]]
    """By tokenizer and seed."""


@dataclass
class RankingRun:
    entered: Candidates
    asked: RankRequest
    work: Path
    progress: Progress
    _stack: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def machine(self) -> Machine:
        from pipelines.gpt.device import detect_machine

        return detect_machine(1)

    def hold(self) -> RankingOutcomes:
        entrants = [(name, one.fingerprint) for name, one in self.entered.tokenizers.items()]
        splits = self.entered.splits
        key = fingerprint(self.asked.settings, entrants, splits.train.sources, splits.settings)
        with self._stack:
            self.progress(Step("Planning"))
            fair = cached_result(self.work / f"plan-{key}.json", key, EqualBudgetPlans, self._plan)
            reads = [planned_epochs(plan, self.entered.texts[n]) for n, plan in fair.plans.items()]
            text = sample_for_epochs(max(reads), splits.train, self.asked.seed)
            trials = self._trials(fair, text)
            self.progress(Note(_describe_plans(fair, len(trials))))
            outcomes = self._outcomes(trials)
        by_name: dict[str, dict[int, TrialOutcome]] = {name: {} for name in fair.plans}
        for trial in trials:
            by_name[trial.tokenizer.name][trial.seed] = outcomes[trial.key]
        return RankingOutcomes(fair, text, by_name)

    @cached_property
    def _workers(self) -> Workers:
        from pipelines.gpt.device import worker_environments

        models = len(self.entered.tokenizers) * self.asked.options.seeds
        environments = worker_environments(self.asked.options.processes, models)
        return self._stack.enter_context(side_by_side(environments))

    def _plan(self) -> EqualBudgetPlans:
        def seconds_left(minutes: float) -> float:
            return time_to_train(60 * minutes, time.perf_counter() - self.asked.started)

        workers = self._workers.count
        sharers = workers if self.machine.device == "cpu" else 1
        return EqualBudgetPlanner(
            model=self.asked.model,
            options=self.asked.options,
            machine=replace(self.machine, free_bytes=self.machine.free_bytes // sharers),
            workers=workers,
            scored_bytes=self.entered.held_out.text.bytes,
            pace=self._pace,
            seconds_left=seconds_left,
        ).plan(self.entered.texts)

    def _pace(self, plan: Plan, vocab_sizes: Sequence[int]) -> list[float]:
        """On all workers at once, since cores that are all busy are slower than one alone."""
        minutes = self.asked.options.budget_for(len(self.entered.tokenizers)).minutes or 0
        patience = min(max(_SHARE_FOR_TIMING * 60 * minutes, _BRIEF_TIMING), _LONGEST_TIMING)
        timings = [StepTimer(plan, vocab_sizes, self.machine, patience)] * self._workers.count
        found = [seconds for _, seconds in self._workers.do(timings, lambda *_: None)]
        return list(np.mean(found, axis=0))

    def _trials(self, fair: EqualBudgetPlans, text: Corpus) -> list[Trial]:
        held_out, seeds = self.entered.held_out.text, self.asked.options.seeds
        shared = fingerprint(
            text.selection_fingerprint,
            held_out.hashes.tobytes(),
            self.machine.device,
            library_versions("tokenizers", "torch", "transformers"),
        )
        trials, earlier = [], list[str]()
        for name, plan in fair.plans.items():
            tokenizer = self.entered.tokenizers[name]
            # A tokenizer that is given twice gets other seeds, which shows what chance alone does.
            first = _SEEDS_APART * self.asked.seed + seeds * earlier.count(tokenizer.fingerprint)
            earlier.append(tokenizer.fingerprint)
            for seed in (number % 2**32 for number in range(first, first + seeds)):
                key = fingerprint(shared, plan, tokenizer.fingerprint, seed)
                trials.append(
                    Trial(
                        key=key,
                        plan=plan,
                        tokenizer=tokenizer,
                        text=text,
                        held_out=held_out,
                        seed=seed,
                        machine=self.machine,
                        folder=self.work / f"training-{key}",
                    )
                )
        return trials

    def _outcomes(self, trials: Sequence[Trial]) -> dict[str, TrialOutcome]:
        paths = {trial.key: self.work / f"scores-{trial.key}.json" for trial in trials}
        outcomes = {
            k: found for k, path in paths.items() if (found := load_result(path, k, TrialOutcome))
        }
        if outcomes:
            self.progress(Note(f"Already trained: {len(outcomes)} of the {len(trials)} models."))
        # The most steps first, so that short runs fill the time at the end.
        missing = sorted((t for t in trials if t.key not in outcomes), key=lambda t: -t.plan.steps)
        steps, total = dict[int, int](), sum(trial.plan.steps for trial in missing)

        def heard(number: int, event: Note | Step) -> None:
            trial = missing[number]
            if isinstance(event, Note):
                self.progress(Note(f"{trial.tokenizer.name}, seed {trial.seed}: {event.text}"))
                return
            steps[number] = event.done
            detail = f"{len(outcomes)} of {pluralize(len(trials), 'model')} done"
            self.progress(Step("Ranking", sum(steps.values()), total, detail))

        for number, outcome in self._workers.do(missing, heard) if missing else ():
            key = missing[number].key
            save_result(paths[key], key, outcome)
            outcomes[key] = outcome
        return outcomes


def _describe_plans(fair: EqualBudgetPlans, models: int) -> str:
    fewest, most = (pick(one.steps for one in fair.plans.values()) for pick in (min, max))
    steps = f"{fewest:,} to " * (fewest < most) + pluralize(most, "step")
    return (
        f"Ranking with {pluralize(models, 'model')} of size {fair.leading.size}, for {steps} each."
    )
