"""What the figures of a ranking allow one to say, and no more."""

from collections.abc import Sequence
from dataclasses import replace

from pipelines.gpt.training.options import Budget
from pipelines.gpt.training.planning import MAX_EPOCHS
from pipelines.rank.result import BudgetResult, RankResult
from tokenizer_training.analysis.standings import SizeGroup, describe_size_groups
from tokenizer_training.formatting import join_names

# Budgets closer than this are one opinion. The advice is more, since a machine's speed wavers.
_APART, _ADVISED = 3, 4


def with_verdict(result: RankResult, own: BudgetResult, given: Budget) -> RankResult:
    """`given` is the budget as the user gave it, of which the verdict may advise a multiple."""
    shorter = [one for one in result.other_budgets if _APART * one.flops <= own.flops]
    longer = [one for one in result.other_budgets if one.flops >= _APART * own.flops]
    is_settled, across = True, ""
    if len(result.sizes) > 1:
        is_settled, across = _across_sizes(result, [*shorter[-1:], own, *longer], own, given)
    overruled = _overruled(own, longer)
    is_settled = is_settled and not overruled and not own.is_screen
    sentences = [
        _screen(result),
        _lead(result, own.leaders, is_settled),
        overruled,
        *(describe_size_groups(result.sizes) if len(result.sizes) > 1 else []),
        across,
        _compression(result, own.leaders),
        "This holds for this model size and budget, not for downstream tasks.",
    ]
    winner = own.leaders[0] if is_settled and len(own.leaders) == 1 else None
    return replace(result, winner=winner, verdict=" ".join(filter(None, sentences)))


def _screen(result: RankResult) -> str:
    weak = [one.tokenizer for one in result.results if not one.beats_bigram]
    if not weak:
        return ""
    which = "no model clearly beats its bigram"
    if len(weak) < len(result.results):
        which = f"with {join_names(weak)} the model does not clearly beat its bigram"
    return f"This is a screen, not a ranking: {which}."


def _lead(result: RankResult, leaders: Sequence[str], is_settled: bool) -> str:
    first, *others = result.results
    if not others:
        return f"{first.tokenizer} is the only one ranked."
    if first.interval is None:
        why = "one seed" if len(first.runs) == 1 else "so little held-out text"
        return f"{first.tokenizer} has the lowest figure, but with {why} that may be chance."
    if len(leaders) > 1:
        return f"{join_names(leaders, 4)} share first place: none is clearly ahead of the rest."
    lead = f"{1 - first.bits_per_byte / others[0].bits_per_byte:.1%} ahead of {others[0].tokenizer}"
    if is_settled:
        return f"The model learns best from {first.tokenizer}, {lead}."
    return f"At this budget {first.tokenizer} is {lead}."


def _overruled(own: BudgetResult, longer: Sequence[BudgetResult]) -> str:
    if not longer or {*own.leaders} & {*longer[-1].leaders}:
        return ""
    times = longer[-1].flops / own.flops
    return f"With {times:.0f} times the budget, {join_names(longer[-1].leaders)} came first."


def _across_sizes(
    result: RankResult, budgets: Sequence[BudgetResult], own: BudgetResult, given: Budget
) -> tuple[bool, str]:
    """Whether two budgets agree on a size, and a sentence on that."""
    sizes = [_leading_size(one, result.sizes) for one in budgets]
    apart = budgets[-1].flops / budgets[0].flops
    if len(budgets) == 1:
        why = "a short run rewards the larger one's head start, so two budgets must agree"
    elif None in sizes:
        why = "two budgets must each tell the sizes apart"
    elif len(set(sizes)) > 1:
        why = f"budgets {apart:.0f} times apart do not agree on one"
    elif budgets[-1].is_screen:
        why = "two budgets agree, but even the longer is only a screen"
    else:
        return True, f"Budgets {apart:.0f} times apart agree on the size, {sizes[0]:,}."
    times = _ADVISED * budgets[-1].flops / own.flops
    flag, amount = next((name, amount) for name, amount in vars(given).items() if amount)
    more = round(times * amount) if flag == "steps" else f"{float(f'{times * amount:.2g}'):g}"
    advice = f"Run again with --{flag} {more}, and the same --out."
    if _APART * min(one.epochs for one in result.results) > MAX_EPOCHS:
        advice = "A longer one needs more text: it would only learn this by heart."
    return False, f"No size of vocabulary is named: {why}. {advice}"


def _leading_size(budget: BudgetResult, groups: Sequence[SizeGroup]) -> int | None:
    return next((g.vocab_size for g in groups if {*budget.leaders} <= {*g.tokenizers}), None)


def _compression(result: RankResult, leaders: Sequence[str]) -> str:
    if len({one.bytes_per_token for one in result.results}) == 1:
        return "They compress alike." * (len(result.results) > 1)
    if result.best_compression not in leaders:
        return f"Compression would have picked {result.best_compression} instead."
    if len(leaders) > 1:
        return f"Compression would have picked {result.best_compression}."
    return "Compression would have picked the same."
