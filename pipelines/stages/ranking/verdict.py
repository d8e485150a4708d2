"""What the figures of a ranking allow one to say, and no more."""

from collections.abc import Sequence
from dataclasses import replace

from pipelines.gpt.options import Budget
from pipelines.results.ranking import BudgetResult, RankResult
from pipelines.stages.verdicts import of_each_size
from tokenizer_training.analysis.standings import SizeGroup
from tokenizer_training.wording import listed

# Budgets closer than this are one opinion. The advice is more, since a machine's speed wavers.
_APART, _ADVISED = 3, 4


def with_verdict(result: RankResult, own: BudgetResult, asked: Budget) -> RankResult:
    is_settled, across = True, ""
    if len(result.sizes) > 1:
        is_settled, across = _across_sizes(result, own, asked)
    winner = own.leaders[0] if is_settled and len(own.leaders) == 1 else None
    sentences = [
        _lead(result, own.leaders, is_settled),
        *(of_each_size(result.sizes) if len(result.sizes) > 1 else []),
        across,
        _compression(result, own.leaders),
        _screen(result),
        "This holds for this model size and budget, not for downstream tasks.",
    ]
    return replace(result, winner=winner, verdict=" ".join(filter(None, sentences)))


def _lead(result: RankResult, leaders: Sequence[str], is_settled: bool) -> str:
    first, *others = result.results
    if not others:
        return f"{first.tokenizer} is the only one ranked."
    if first.interval is None:
        why = "one seed" if len(first.seeds) == 1 else "so little held-out text"
        return f"{first.tokenizer} has the lowest figure, but with {why} that may be chance."
    if len(leaders) > 1:
        return f"{listed(leaders, 4)} share first place: the models cannot tell them apart."
    lead = f"{1 - first.bits_per_byte / others[0].bits_per_byte:.1%} ahead of {others[0].tokenizer}"
    if is_settled:
        return f"The model learns best from {first.tokenizer}, {lead}."
    return f"At this budget {first.tokenizer} is {lead}."


def _across_sizes(result: RankResult, own: BudgetResult, asked: Budget) -> tuple[bool, str]:
    """Whether two budgets agree on a size, and a sentence on that."""
    shorter = [one for one in result.other_budgets if _APART * one.flops <= own.flops]
    longer = [one for one in result.other_budgets if one.flops > own.flops]
    budgets = [*shorter[-1:], own, *longer]
    sizes = [_leading_size(one, result.sizes) for one in budgets]
    apart = budgets[-1].flops / budgets[0].flops
    if apart < _APART:
        why = "a short run rewards the larger one's head start, so two budgets must agree"
    elif None in sizes or len(set(sizes)) > 1:
        why = f"budgets {apart:.0f} times apart do not agree on one"
    elif budgets[-1].is_screen:
        why = "two budgets agree, but even the longer is only a screen"
    else:
        return True, f"Budgets {apart:.0f} times apart agree on the size, {sizes[0]:,}."
    times = _ADVISED * budgets[-1].flops / own.flops
    if asked.minutes:
        more = f"--minutes {float(f'{times * asked.minutes:.2g}'):g}"
    else:
        more = f"--steps {round(times * result.plan.steps)}"
    return False, f"No size of vocabulary is named: {why}. Run rank with {more} in the same --out."


def _leading_size(budget: BudgetResult, groups: Sequence[SizeGroup]) -> int | None:
    return next((g.vocab_size for g in groups if {*budget.leaders} <= {*g.tokenizers}), None)


def _compression(result: RankResult, leaders: Sequence[str]) -> str:
    if len(result.results) == 1:
        return ""
    if result.best_compression not in leaders:
        return f"Compression would have picked {result.best_compression} instead."
    if len(leaders) > 1:
        return f"Compression would have picked {result.best_compression}."
    return "Compression would have picked the same."


def _screen(result: RankResult) -> str:
    weak = [one.tokenizer for one in result.results if not one.beats_bigram]
    if not weak:
        return ""
    which = "no model clearly beats its bigram"
    if len(weak) < len(result.results):
        which = f"with {listed(weak)} the model does not clearly beat its bigram"
    return f"This is a screen, not a ranking: {which}."
