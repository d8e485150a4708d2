"""These tests check the verdict on two vocabulary sizes, given the budgets on record."""

from dataclasses import fields

import pytest

from pipelines.rank.result import BudgetResult, Ranked, RankResult
from pipelines.rank.verdict import with_verdict
from pipelines.training.options import Budget
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.standings import SizeGroup


def partial_instance(dataclass_type, **values):
    return dataclass_type(**dict.fromkeys(field.name for field in fields(dataclass_type)) | values)


def budget(flops, *leaders, is_screen=False):
    return BudgetResult(flops=flops, leaders=list(leaders), is_screen=is_screen)


def judge(other_budgets, *, is_screen=False, epochs=1, groups=(["small"], ["large"])):
    interval = Interval(low=0, high=9, level=0.95, method="")
    result = partial_instance(
        RankResult,
        results=[
            partial_instance(
                Ranked,
                tokenizer=name,
                bits_per_byte=bits,
                bytes_per_token=bits,
                interval=interval,
                beats_bigram=not is_screen,
                epochs=epochs,
            )
            for name, bits in (("small", 1.9), ("large", 2.0))
        ],
        sizes=[
            SizeGroup(vocab_size=1000 * number, tokenizers=names, leaders=names[:1])
            for number, names in enumerate(groups, 1)
        ],
        other_budgets=other_budgets,
        best_compression="large",
    )
    return with_verdict(result, budget(100, "small", is_screen=is_screen), Budget(minutes=3))


def test_one_size_needs_one_budget():
    result = judge([], groups=[["small", "large"]])
    assert result.winner == "small"
    assert result.verdict == (
        "The lead of small is significant. Compression would have picked large instead. This "
        "holds for this model size and budget, not for downstream tasks."
    )


@pytest.mark.parametrize(
    "other_budgets",
    [
        [budget(25, "small", is_screen=True)],
        [budget(400, "small")],
        [budget(25, "small"), budget(101, "small", "large")],
        [budget(5, "large"), budget(25, "small")],
    ],
)
def test_two_budgets_that_agree_name_a_winner(other_budgets):
    assert judge(other_budgets).winner == "small"


@pytest.mark.parametrize(
    ("other_budgets", "expected"),
    [
        ([], "head start, so two budgets must agree. Run again with --minutes 12,"),
        ([budget(50, "small")], "two budgets must agree"),
        ([budget(25, "large")], "4 times apart do not agree"),
        ([budget(25, "small", "large")], "tell the sizes apart"),
        ([budget(25, "small"), budget(400, "large")], "--minutes 48,"),
    ],
)
def test_otherwise_none_is_named(other_budgets, expected):
    result = judge(other_budgets)
    assert (result.winner, expected in result.verdict) == (None, True)


def test_a_preliminary_ranking_says_so_first_and_has_no_winner():
    result = judge([], is_screen=True, groups=[["small", "large"]])
    assert result.winner is None
    assert result.verdict.startswith("This ranking is preliminary")
    assert "is significant at this budget" in result.verdict
    assert "even the longer" in judge([budget(25, "small")], is_screen=True).verdict


def test_a_longer_budget_with_another_leader_overrules():
    result = judge([budget(600, "large")], groups=[["small", "large"]])
    assert (result.winner, "6 times the budget, large came first" in result.verdict) == (None, True)


def test_no_longer_budget_is_advised_for_text_that_is_used_up():
    assert "needs more text" in judge([], epochs=30).verdict
