"""Train the requested tokenizers, score them by one measure, and choose one."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pipelines.choosing.candidates import CHOOSING_SHARE, Candidate, RunSetup, default_candidate
from pipelines.choosing.confirming import confirm_by_models, confirm_on_test, describe_lead
from pipelines.choosing.result import Confirmation
from pipelines.choosing.search import Search, search, train_candidates, train_with_phrases
from pipelines.compare.result import CompareResult, Measurement
from pipelines.outputs import RANKING_FOLDER, OutputFolder
from pipelines.rank.api import OUTPUT_KIND, estimate_plan, rank_on_splits
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.rank.result import RankResult
from pipelines.train_tokenizers.api import train_tokenizers_on_splits
from pipelines.train_tokenizers.result import TrainedTokenizer
from pipelines.training.options import LaunchOptions, ModelOptions, TrainingConfig
from pipelines.training.plan import Plan
from pipelines.training.planner import Planner, time_to_train
from tokenizer_training.analysis.recommendation import describe_preference
from tokenizer_training.analysis.standings import group_by_size
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step, without_notes
from tokenizer_training.store.upgrade import is_begun_with, measure_without_search
from tokenizer_training.training.options import TokenizerOptions

MEASURES = ("auto", "rank", "bigram")
# With fewer steps a model is well behind the n-gram models, and ranks tokenizers no better.
MIN_TRIAL_STEPS = 200
_CONFIRMING_MODELS = 2 * RankOptions().seeds
_MAX_OVERRUN = 1.1
# A smaller lead over BPE by n-grams is worth too little to give up exporting for.
_MAX_OVERRATING = 0.0125


@dataclass
class CandidateScore:
    """What is known of one candidate. A lossy one has no score."""

    candidate: Candidate
    bytes_per_token: float | None = None
    measured_by: str | None = None
    bits_per_byte: float | None = None
    relative: float | None = None
    """Its bits per byte on a scale that all the candidates share, however each was measured."""


@dataclass
class Choice:
    """The chosen tokenizer, with each candidate's score. Each measure refines it in turn."""

    setup: RunSetup
    saved: list[TrainedTokenizer]
    scores: dict[str, CandidateScore]
    default: Candidate
    config: TrainingConfig
    """The settings of the run's model, with what choosing has left of the budget."""
    comparison: CompareResult = field(init=False)
    name: str = ""
    measure: str = "only_candidate"
    reason: str = ""
    ranking: RankResult | None = None
    confirmations: list[Confirmation] = field(default_factory=list)
    unscored: list[Candidate] = field(default_factory=list)
    """Those that are never chosen, and are only shown if they save many tokens."""

    @property
    def chosen(self) -> Candidate:
        """The candidate that is chosen so far."""
        return self.scores[self.name].candidate


def choose_tokenizer(
    setup: RunSetup, measure: str, compare: Callable[[Sequence[HFTokenizer]], CompareResult]
) -> Choice:
    """Choose a tokenizer, and compare all those that are saved.

    Only `auto` also tries other tokenizers, since only its n-grams can compare vocabulary sizes.
    """
    output, saved, requested = setup.tokenizers_output, list[TrainedTokenizer](), list[Candidate]()
    if setup.plan_for and measure == "auto":  # At such a size, only the winner gets all the text.
        requested = _lossless(train_candidates(setup, [setup.options], []))
    if not requested:
        saved, requested = _train_and_save(setup, setup.options, setup.progress)
    scores = {candidate.name: CandidateScore(candidate) for candidate in requested}
    choice = Choice(setup, saved, scores, default_candidate(requested), setup.config)
    lossless = _lossless(requested)
    if measure == "auto" and not output.overwrite:
        keys = [candidate.tokenizer.fingerprint for candidate in lossless]
        if (measure := measure_without_search(setup.output.path, keys) or measure) != "auto":
            remedy = "To search, choose another --out, or add --overwrite."
            setup.progress(Note(f"This run was begun without a search, so it has none. {remedy}"))

    seconds = 0.0
    if measure == "auto" and lossless:
        started = time.perf_counter()
        found = search(setup, lossless)
        _choose_by_ngrams(choice, found)
        _rank_finalists(choice, found, setup, started)
        _keep_earlier_choice(choice)
        choice.unscored = train_with_phrases(setup, choice.chosen)
        _warn_if_slow(setup, seconds := time.perf_counter() - started)
        if choice.name not in (row.tokenizer for row in saved):
            # The first tokenizers that were saved had the same notes.
            progress = without_notes(setup.progress) if saved else setup.progress
            rows, (winner,) = _train_and_save(setup, choice.chosen.options, progress)
            saved += rows
            scores[choice.name].candidate = winner
    choice.comparison = comparison = compare(
        [scores[r.tokenizer].candidate.tokenizer for r in saved]
    )
    if not choice.name:
        rankable = _choose_by_bigram(choice, comparison.rows_of(comparison.domains[0]))
        if measure == "rank" and len(rankable) > 1:
            _rank_all(choice, rankable, setup)
    # The search counts against the budget, and the comparison does not.
    choice.config = replace(choice.config, started=time.perf_counter() - seconds)
    return choice


def _train_and_save(
    setup: RunSetup, options: TokenizerOptions, progress: Progress
) -> tuple[list[TrainedTokenizer], list[Candidate]]:
    """Give each tokenizer a folder. One that the search has trained is not trained again."""
    output, is_searched = setup.tokenizers_output, options is not setup.options
    cache = setup.search_folder if is_searched else None
    rows = train_tokenizers_on_splits(
        setup.splits, output, options, setup.config.seed, progress, cache
    ).tokenizers
    return list(rows), [
        Candidate(
            load_hf_tokenizer(output.path / row.tokenizer),
            options.for_one(row.algorithm, row.requested_vocab_size),
            row.profile,
        )
        for row in rows
    ]


def _lossless(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if not candidate.tokenizer.is_lossy_by_design]


def _choose_by_bigram(choice: Choice, rows: Sequence[Measurement]) -> list[str]:
    """Choose from the comparison's rows, and return the candidates that lose no text."""
    scores = choice.scores
    rows, baselines = rows[: len(scores)], rows[len(scores) :]
    lossless = [row for row in rows if not row.lossy]
    # Compression would reward the tokenizer that drops the most text.
    best = min(
        lossless,
        key=lambda row: row.bigram_bits_per_byte or -(row.bytes_per_token or 0),
        default=max(rows, key=lambda row: row.round_trip_rate),
    )
    # Bigram scores stand for a model's only within one vocabulary size.
    groups = group_by_size({name: s.candidate.tokenizer.vocab_size for name, s in scores.items()})
    same_size = next(group for group in groups if best.tokenizer in group)
    for row in rows:
        name, bits = row.tokenizer, row.bigram_bits_per_byte
        measured = "bigram" if bits else None, bits, bits if name in same_size else None
        scores[name] = CandidateScore(scores[name].candidate, row.bytes_per_token, *measured)

    choice.name, bits = best.tokenizer, best.bigram_bits_per_byte
    if len(rows) == 1 or len(lossless) == 1:
        choice.reason = f"It is the only candidate{' that loses no text' if rows[1:] else ''}."
    elif not lossless:
        choice.measure = "round_trip_rate"
        choice.reason = (
            "Every candidate can lose text, and this one decodes the most texts exactly."
        )
    elif bits is None:
        choice.measure = "bigram"
        choice.reason = "It needs the fewest tokens. The text is too short for a bigram model."
    else:
        choice.measure = "bigram"
        choice.reason = "Of the candidates, it has the lowest bigram bits per byte." + "".join(
            f" The baseline {row.tokenizer} is lower still ({row.bigram_bits_per_byte:.3f} against "
            f"{bits:.3f}), but a baseline is never chosen."
            for row in baselines
            if (row.bigram_bits_per_byte or math.inf) < bits
        )
    return [row.tokenizer for row in lossless]


def _choose_by_ngrams(choice: Choice, found: Search) -> None:
    """Choose on the validation split, and confirm the choice on the test split."""
    for candidate in found.candidates:
        bits, length = found.score(candidate), found.validation.bytes_per_token[candidate.name]
        choice.scores[candidate.name] = CandidateScore(candidate, length, "ngram", bits, bits)
    best = found.recommend(found.candidates)
    remark = best.tie
    if _is_overrated(choice, best.tokenizer):
        trusted = [c for c in found.candidates if not _is_overrated(choice, c.name)]
        lead = min(map(found.score, trusted)) / found.validation.scores[best.tokenizer].value - 1
        if choice.setup.plan_for or lead <= _MAX_OVERRATING:
            best = found.recommend(trusted)
            remark = "BPE stays, since only models can confirm another's lead."
    choice.name, choice.reason = best.tokenizer, "No other lossless tokenizer fits the options."
    if (plan := choice.setup.plan_for) and plan.sizes[1:]:
        choice.reason = (
            f"It is the best of {len(plan.sizes)} sizes, and has no rival of its own size."
        )
    if others := [candidate for candidate in found.candidates if candidate.name != best.tokenizer]:
        rivals = min(others, key=found.score).name, found.default.name
        choice.measure, choice.confirmations = "ngram", confirm_on_test(found, choice.name, rivals)
        count = f"{len(found.candidates)} tokenizers{' of that size' if plan else ''}"
        choice.reason = f"N-gram models chose it from {count}. {remark}".rstrip()


def _is_overrated(choice: Choice, name: str) -> bool:
    """Return whether a candidate would replace BPE by an algorithm that n-grams overrate."""
    candidate = choice.scores[name].candidate
    is_other = candidate.algorithm != "bpe" and not candidate.is_domain_baseline
    return is_other and choice.default.algorithm == "bpe"


def _rank_all(choice: Choice, rankable: Sequence[str], setup: RunSetup) -> None:
    """Choose by one ranking of all the candidates, which has its share of the budget."""
    setup.progress(Step("Planning"))
    started, config = time.perf_counter(), setup.config
    if minutes := config.budget.minutes:
        options, model = RankOptions(minutes=CHOOSING_SHARE * minutes), ModelOptions()
    else:
        tokenizers = [choice.scores[name].candidate.tokenizer for name in rankable]
        alone = replace(config, launch=LaunchOptions())
        final = Planner(alone, setup.splits.train, tokenizers[0]).plan()
        flops = CHOOSING_SHARE * final.steps * final.flops_per_step(tokenizers[0].vocab_size)
        plan = estimate_plan(setup.splits, tokenizers, flops=flops)
        options = RankOptions(steps=plan.steps)
        model = ModelOptions(size=plan.size, context=plan.context)
    choice.scores.update({name: replace(s, relative=None) for name, s in choice.scores.items()})
    request = RankRequest(options, model, "validation", config.seed, started, config.budget)
    choice.ranking = ranking = _rank(choice, [*choice.scores], request)
    _add_ranking(choice, ranking)
    choice.name, choice.measure = ranking.results[0].tokenizer, "rank"
    choice.reason = "It won the ranking by small models."
    if ranking.winner != choice.name:
        choice.reason = (
            "It scored best in a ranking by small models, though it is not a clear winner."
        )
    choice.config = replace(config, budget=setup.final_budget)


def _rank_finalists(choice: Choice, found: Search, setup: RunSetup, started: float) -> None:
    """If the budget allows, rank the finalists, and then the leader and a rival with new seeds."""
    if len(finalists := found.finalists()) == 1:
        return
    plan = setup.stored_plan(finalists, lambda: _plan_trials(found, setup, started))
    if plan.steps < MIN_TRIAL_STEPS:
        choice.reason += (
            f" No small models were trained: the budget gives each {plan.steps:,} of the "
            f"{MIN_TRIAL_STEPS} steps needed."
        )
        return

    def request(options: RankOptions, seed: int) -> RankRequest:
        model, now = ModelOptions(size=plan.size), time.perf_counter()
        return RankRequest(options, model, "validation", seed % 2**32, now, setup.config.budget)

    first, pair, seed = None, [candidate.name for candidate in finalists], setup.config.seed
    if len(finalists) > 2:
        scratch = OutputFolder(setup.search_folder / "finalists", OUTPUT_KIND, overwrite=True)
        one_seed = request(RankOptions(steps=plan.steps, seeds=1), seed)
        first = _rank(choice, pair, one_seed, scratch)
        leader, runner_up, *_ = (row.tokenizer for row in first.results)
        pair = [pair[0], runner_up if leader == pair[0] else leader]
    choice.ranking = _rank(choice, pair, request(RankOptions(steps=plan.steps), seed + 1))
    _add_ranking(choice, choice.ranking, anchor=pair[0])
    if first:  # The second round's scores stand, since they selected nothing.
        _add_ranking(choice, first, anchor=first.results[0].tokenizer)

    by_models = confirm_by_models(choice.ranking)
    if (
        setup.plan_for
        and not by_models.is_significant
        and _is_overrated(choice, by_models.tokenizer)
    ):
        by_models = confirm_by_models(choice.ranking, by_models.rival)
    choice.name, choice.measure = by_models.tokenizer, "rank"
    choice.confirmations = [by_models, *confirm_on_test(found, pair[0], [found.default.name])]
    outcome = describe_lead(by_models)
    if by_models.behind < 0:
        tied = (choice.scores[name].candidate.tokenizer for name in (choice.name, by_models.rival))
        outcome += f", and {describe_preference(*tied)}"
    choice.reason = (
        f"N-gram models screened {len(found.candidates)} tokenizers, and small models ranked "
        f"{len((first or choice.ranking).results)} of them. Over "
        f"{len(choice.ranking.results[0].runs)} new seeds, {outcome}."
    )


def _plan_trials(found: Search, setup: RunSetup, started: float) -> Plan:
    """Plan each model of both rounds, within what is left of the search's share of the budget."""
    finalists, target = found.finalists(), found.target
    first_round = len(finalists) if len(finalists) > 2 else 0
    share = _CONFIRMING_MODELS / (_CONFIRMING_MODELS + first_round)
    # A ranking's steps are those of its largest vocabulary.
    pair = sorted((c.tokenizer for c in finalists), key=lambda each: each.vocab_size)[-2:]
    if minutes := target.budget.minutes:
        minutes_left = max(CHOOSING_SHARE * minutes - (time.perf_counter() - started) / 60, 0.001)
        return estimate_plan(setup.splits, pair, minutes=share * minutes_left)
    flops = target.plan.steps * target.plan.flops_per_step(target.vocab_size)
    return estimate_plan(setup.splits, pair, flops=share * CHOOSING_SHARE * flops)


def _rank(
    choice: Choice, names: Sequence[str], request: RankRequest, output: OutputFolder | None = None
) -> RankResult:
    setup, tokenizers = choice.setup, [choice.scores[name].candidate.tokenizer for name in names]
    output = output or setup.output.child(RANKING_FOLDER, OUTPUT_KIND)
    return rank_on_splits(setup.splits, tokenizers, output, request, setup.progress)


def _add_ranking(choice: Choice, ranking: RankResult, anchor: str | None = None) -> None:
    """Take the scores that no ranking has given yet. The `anchor` keeps its relative score."""
    scores, bits = choice.scores, {row.tokenizer: row.bits_per_byte for row in ranking.results}
    scale = (scores[anchor].relative or 0) / bits[anchor] if anchor else 1
    for name, value in bits.items():
        if (score := scores[name]).measured_by != "rank":
            score.measured_by, score.bits_per_byte, score.relative = "rank", value, scale * value


def _keep_earlier_choice(choice: Choice) -> None:
    """Stay with the tokenizer of the run's model, which another version may have chosen."""
    output = choice.setup.tokenizers_output
    for name in () if output.overwrite else choice.scores.keys() - {choice.name}:
        if (output.path / name / "tokenizer.json").is_file():
            saved = load_hf_tokenizer(output.path / name)
            if is_begun_with(output.path.parent, saved.fingerprint, saved.fingerprint_with_config):
                choice.name, choice.confirmations = name, []
                choice.reason = "The run's model was begun with it. --overwrite chooses again."


def _warn_if_slow(setup: RunSetup, seconds: float) -> None:
    allowed = 60 * (setup.config.budget.minutes or 0)
    if allowed and seconds + time_to_train(allowed, seconds) > _MAX_OVERRUN * allowed:
        message = (
            f"The search took {seconds:,.0f} s of the {allowed:,.0f} s allowed, so the run "
            "will take longer. It is quicker with a --vocab-size, or with --choose-by bigram."
        )
        setup.progress(Note(message))
