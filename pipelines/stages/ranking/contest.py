"""Plans the models of a ranking, and trains those that its folder has no scores of yet."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipelines.gpt import costs, planning
from pipelines.gpt.fair_plans import FairPlanner, FairPlans
from pipelines.gpt.options import Budget, ModelOptions, RankOptions
from pipelines.gpt.side_by_side import Workers, side_by_side
from pipelines.gpt.trials import Outcome, Timing, Trial
from pipelines.results.models import Plan
from pipelines.stages.ranking.entrants import Field
from pipelines.stages.remembering import recalled, remember, remembered
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import library_versions
from tokenizer_training.wording import counted

_SHARE_FOR_TIMING, _BRIEF_TIMING, _LONGEST_TIMING = 0.012, 0.3, 8
_SEEDS_APART = 1000  # So that --seed 1 shares no model with --seed 0.


@dataclass(frozen=True)
class RankRequest:
    options: RankOptions
    model: ModelOptions
    split: str
    seed: int
    started: float
    """When a time budget began to run."""
    given: Budget | None = None
    """The budget of the whole `run`, if this ranking is part of one."""

    @property
    def settings(self) -> dict[str, object]:
        """Those that change the figures."""
        options = {k: v for k, v in asdict(self.options).items() if k != "processes"}
        return {**options, **asdict(self.model), "split": self.split, "seed": self.seed}


@dataclass(frozen=True)
class Held:
    fair: FairPlans
    text: Corpus
    """What the models were trained on."""
    outcomes: dict[str, dict[int, Outcome]]
    """By tokenizer and seed."""


@dataclass
class Contest:
    entered: Field
    asked: RankRequest
    work: Path
    progress: Progress
    _stack: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def machine(self) -> costs.Machine:
        from pipelines.gpt.machine import this_machine

        return this_machine(1)

    def hold(self) -> Held:
        entrants = [(name, one.fingerprint) for name, one in self.entered.tokenizers.items()]
        sides = self.entered.sides
        key = fingerprint(self.asked.settings, entrants, sides.train.sources, sides.settings)
        with self._stack:
            self.progress(Step("Planning"))
            fair = remembered(self.work / f"plan-{key}.json", key, FairPlans, self._plan)
            reads = [planning.reads(plan, self.entered.texts[n]) for n, plan in fair.plans.items()]
            text = planning.text_for(max(reads), sides.train, self.asked.seed)
            trials = self._trials(fair, text)
            self.progress(Note(_described(fair, len(trials))))
            outcomes = self._outcomes(trials)
        by_name: dict[str, dict[int, Outcome]] = {name: {} for name in fair.plans}
        for trial in trials:
            by_name[trial.tokenizer.name][trial.seed] = outcomes[trial.key]
        return Held(fair, text, by_name)

    @cached_property
    def _workers(self) -> Workers:
        from pipelines.gpt.machine import worker_environments

        models = len(self.entered.tokenizers) * self.asked.options.seeds
        environments = worker_environments(self.asked.options.processes, models)
        return self._stack.enter_context(side_by_side(environments))

    def _plan(self) -> FairPlans:
        def seconds_left(minutes: float) -> float:
            return planning.time_to_train(60 * minutes, time.perf_counter() - self.asked.started)

        workers = self._workers.count
        sharers = workers if self.machine.device == "cpu" else 1
        return FairPlanner(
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
        timings = [Timing(plan, vocab_sizes, self.machine, patience)] * self._workers.count
        found = [seconds for _, seconds in self._workers.do(timings, lambda *_: None)]
        return list(np.mean(found, axis=0))

    def _trials(self, fair: FairPlans, text: Corpus) -> list[Trial]:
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

    def _outcomes(self, trials: Sequence[Trial]) -> dict[str, Outcome]:
        paths = {trial.key: self.work / f"scores-{trial.key}.json" for trial in trials}
        outcomes = {k: found for k, path in paths.items() if (found := recalled(path, k, Outcome))}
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
            detail = f"{len(outcomes)} of {counted(len(trials), 'model')} done"
            self.progress(Step("Ranking", sum(steps.values()), total, detail))

        for number, outcome in self._workers.do(missing, heard) if missing else ():
            key = missing[number].key
            remember(paths[key], key, outcome)
            outcomes[key] = outcome
        return outcomes


def _described(fair: FairPlans, models: int) -> str:
    fewest, most = (pick(one.steps for one in fair.plans.values()) for pick in (min, max))
    steps = f"{fewest:,} to " * (fewest < most) + counted(most, "step")
    return f"Ranking with {counted(models, 'model')} of size {fair.leading.size}, for {steps} each."
