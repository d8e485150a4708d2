"""Say what a ranking shows and which tokenizer to use, and claim no more than its scores allow."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from pipelines.rank.result import BudgetResult, RankResult
from pipelines.reporting.text import describe_size_groups
from pipelines.training.options import Budget
from pipelines.training.planner import MAX_EPOCHS
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.recommendation import recommend
from tokenizer_training.formatting import join_names
from tokenizer_training.held_out.mix import mean_epochs
from tokenizer_training.loading.base import AbstractTokenizer

# Budgets closer than the first ratio count as one. We advise the second, since speeds vary.
_DISTINCT_BUDGET_RATIO, _ADVISED_BUDGET_RATIO = 3, 4


def with_verdict(result: RankResult, current: BudgetResult, user_budget: Budget) -> RankResult:
    """Add the winner and the verdict, which may advise a multiple of the user's budget."""
    others, ratio = result.other_budgets, _DISTINCT_BUDGET_RATIO
    shorter = [other for other in others if ratio * other.flops <= current.flops]
    longer = [other for other in others if other.flops >= ratio * current.flops]
    is_settled, size_sentences, longer_run_sentence = True, [], ""
    if len(result.sizes) > 1:
        budgets = [*shorter[-1:], current, *longer]
        is_settled, sentence = _compare_sizes(result, budgets, current, user_budget)
        size_sentences = [*describe_size_groups(result.sizes), sentence]
    if longer and {*current.leaders}.isdisjoint(longer[-1].leaders):
        is_settled = False
        times, leaders = longer[-1].flops / current.flops, join_names(longer[-1].leaders)
        longer_run_sentence = f"With {times:.0f} times the budget, {leaders} came first."
    is_settled = is_settled and not current.is_screen
    sentences = [
        _describe_undertraining(result),
        _describe_lead(result, current.leaders, is_settled),
        longer_run_sentence,
        *size_sentences,
        _describe_compression(result, current.leaders),
        "This holds for this model size and budget, not for downstream tasks.",
    ]
    winner = current.leaders[0] if is_settled and len(current.leaders) == 1 else None
    return replace(result, winner=winner, verdict=" ".join(filter(None, sentences)))


def with_recommendation(
    result: RankResult, scores: Mapping[str, Estimate], tokenizers: Mapping[str, AbstractTokenizer]
) -> RankResult:
    """Recommend one of the ranked tokenizers, even if the ranking has no clear winner."""
    best = recommend(scores, tokenizers, {r.tokenizer: r.bytes_per_token for r in result.results})
    # The groups run from the smallest size to the largest, each with its best tokenizer first.
    index = next(i for i, group in enumerate(result.sizes) if best.tokenizer in group.tokenizers)
    use = f"Use {best.tokenizer} for a model of about this size and budget."
    reasons = [use, best.explain("bits per byte on held-out text")]
    for neighbour, cause in [
        (index + 1, "A larger model with more text favours a larger vocabulary"),
        (index - 1, "More epochs over this text favour a smaller vocabulary"),
    ]:
        if 0 <= neighbour < len(result.sizes):
            rival = result.sizes[neighbour].tokenizers[0]
            gap = scores[rival].value / scores[best.tokenizer].value - 1
            side = "behind" if gap >= 0 else "ahead"
            reasons.append(f"{cause}: {rival} is {abs(gap):.1%} {side} here.")
    advice = " ".join(filter(None, [*reasons, *best.alternatives]))
    return replace(result, recommended=best.tokenizer, recommendation=advice)


def _describe_undertraining(result: RankResult) -> str:
    undertrained = [row.tokenizer for row in result.results if not row.beats_bigram]
    reason = "no model clearly beats its bigram"
    if len(undertrained) < len(result.results):
        reason = f"with {join_names(undertrained)} the model does not clearly beat its bigram"
    return f"This ranking is preliminary: {reason}." if undertrained else ""


def _describe_lead(result: RankResult, leaders: Sequence[str], is_settled: bool) -> str:
    first, *others = result.results
    if not others:
        return f"{first.tokenizer} is the only one ranked."
    if first.interval is None:
        cause = "one seed" if len(first.runs) == 1 else "so little held-out text"
        return f"With {cause}, any gap may be chance."
    if len(leaders) > 1:
        return f"{join_names(leaders, 4)} share first place: none is clearly ahead of the rest."
    return f"The lead of {first.tokenizer} is significant{'' if is_settled else ' at this budget'}."


def _compare_sizes(
    result: RankResult, budgets: Sequence[BudgetResult], current: BudgetResult, user_budget: Budget
) -> tuple[bool, str]:
    """Return whether two budgets agree on a vocabulary size, and a sentence that says so."""
    best_sizes = [
        next((g.format_sizes() for g in result.sizes if {*budget.leaders} <= {*g.tokenizers}), None)
        for budget in budgets
    ]
    ratio = budgets[-1].flops / budgets[0].flops
    if len(budgets) == 1:
        reason = "a short run rewards the larger one's head start, so two budgets must agree"
    elif None in best_sizes:
        reason = "two budgets must each tell the sizes apart"
    elif len(set(best_sizes)) > 1:
        reason = f"budgets {ratio:.0f} times apart do not agree on one"
    elif budgets[-1].is_screen:
        reason = "two budgets agree, but even the longer leaves the models undertrained"
    else:
        return True, f"Budgets {ratio:.0f} times apart agree on the size, {best_sizes[0]}."
    advice = _advise_budget(user_budget, _ADVISED_BUDGET_RATIO * budgets[-1].flops / current.flops)
    epochs = min(mean_epochs(row.mix) if row.mix else row.epochs for row in result.results)
    if _DISTINCT_BUDGET_RATIO * epochs > MAX_EPOCHS:
        advice = f"A longer run needs more text, since it would pass {MAX_EPOCHS} epochs of this."
    return False, f"The best size is not settled: {reason}. {advice}"


def _advise_budget(budget: Budget, factor: float) -> str:
    flag, amount = next((name, amount) for name, amount in asdict(budget).items() if amount)
    two_digits = float(f"{factor * amount:.2g}")
    advised = round(factor * amount) if flag == "steps" else f"{two_digits:g}"
    return f"Run again with --{flag} {advised}, and the same --out."


def _describe_compression(result: RankResult, leaders: Sequence[str]) -> str:
    if len({row.bytes_per_token for row in result.results}) == 1:
        return "They compress alike." if len(result.results) > 1 else ""
    if result.best_compression not in leaders:
        return f"Compression would have picked {result.best_compression} instead."
    picked = result.best_compression if len(leaders) > 1 else "the same"
    return f"Compression would have picked {picked}."
