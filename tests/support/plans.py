"""This module makes training plans without a corpus, for a machine whose speed is known."""

from pipelines.training.plan import Machine, TokenEstimate
from pipelines.training.planner import make_plan
from subwordlab import Budget, ModelOptions

LAPTOP = Machine(device="cpu", total_bytes=16 << 30, free_bytes=8 << 30)


def text_of(tokens=10**9, vocab_size=2048, tokens_per_byte=0.3, **fields):
    return TokenEstimate(
        vocab_size=vocab_size, tokens=tokens, tokens_per_byte=tokens_per_byte, **fields
    )


def seconds_per_step(plan):
    return plan.flops_per_step(2048) / 7e10


def plan_for(budget=None, text=None, machine=LAPTOP, **model):
    budget = budget or Budget(steps=1)
    return make_plan(
        ModelOptions(**model),
        budget,
        text or text_of(),
        machine,
        seconds_per_step,
        lambda: 60 * budget.minutes,
    )
