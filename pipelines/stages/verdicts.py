"""Sentences that the verdicts of `compare` and `rank` share."""

from collections.abc import Sequence

from tokenizer_training.analysis.standings import SizeGroup
from tokenizer_training.wording import listed


def of_each_size(groups: Sequence[SizeGroup]) -> list[str]:
    """A sentence for each size at which there was a contest."""
    return [
        f"At {group.vocab_size:,} tokens, {listed(group.leaders, 4)} "
        + ("leads." if len(group.leaders) == 1 else "share first place.")
        for group in groups
        if len(group.tokenizers) > 1
    ]
