"""Plans without a corpus, on a machine whose speed is known."""

from pipelines.gpt import costs
from pipelines.gpt.planning import TextFacts, make_plan
from subwordlab import Budget, ModelOptions

LAPTOP = costs.Machine(device="cpu", total_bytes=16 << 30, free_bytes=8 << 30)


def text_of(tokens=10**9, vocab_size=2048, tokens_a_byte=0.3, **more):
    return TextFacts(vocab_size=vocab_size, tokens=tokens, tokens_a_byte=tokens_a_byte, **more)


def pace(plan):
    return costs.flops_a_step(plan, 2048) / 7e10


def plan_for(budget=None, text=None, machine=LAPTOP, **model):
    budget = budget or Budget(steps=1)
    return make_plan(
        ModelOptions(**model), budget, text or text_of(), machine, pace, lambda: 60 * budget.minutes
    )
