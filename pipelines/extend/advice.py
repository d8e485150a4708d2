"""This module advises whether to keep, extend or replace a tokenizer."""

from collections.abc import Sequence

from pipelines.extend.result import BeforeAfter, FreshTokenizer, SavingsPoint
from tokenizer_training.extension.extension import MIN_LEARNABLE_COUNT
from tokenizer_training.formatting import pluralize

# A smaller saving does not repay training, or the risk to what the model knows.
_MIN_SAVING = 0.1
# A new tokenizer means a new model, so it must save this much more than any extension.
_MIN_FRESH_SAVING = 0.25
MAX_UNKNOWN_SHARE = 0.01


def advise(
    domain: BeforeAfter, added: int, curve: Sequence[SavingsPoint], fresh: FreshTokenizer
) -> tuple[str, str]:
    """Return `keep`, `extend` or `replace`, and the reason."""
    new_tokens, saving = pluralize(added, "new token"), -domain.token_change
    if (unknown := domain.unknown_before / domain.tokens_before) > MAX_UNKNOWN_SHARE:
        remaining = domain.unknown_after / domain.tokens_after
        lost = (
            f"The base loses text: {unknown:.0%} of its tokens are the unknown token. With "
            f"{new_tokens}, that falls to {remaining:.1%}."
        )
        if remaining > MAX_UNKNOWN_SHARE:
            return "extend", f"{lost} A larger --add would lose less."
        return "extend", lost
    fewest = min((point.tokens for point in curve), default=domain.tokens_before)
    if (fresh_saving := 1 - fresh.tokens / fewest) >= _MIN_FRESH_SAVING:
        reason = (
            f"A fresh tokenizer needs {fresh_saving:.0%} fewer tokens than even the largest "
            "extension, because no new token joins what the base's pre-tokenizer, or its rule for "
            "digits, keeps apart. That takes a new model."
        )
        if added:
            reason += f" If you must keep this one, {new_tokens} would save {saving:z.0%}."
        return "replace", reason
    if saving >= _MIN_SAVING:
        return "extend", (
            f"With {new_tokens}, this text needs {saving:.0%} fewer tokens, and every old token "
            "keeps its id."
        )
    reason = (
        f"With {new_tokens}, this text needs only {saving:.1%} fewer tokens, too little to repay "
        "training them."
    )
    if not added:
        reason = f"No new token would occur {MIN_LEARNABLE_COUNT} times, as a model needs it to."
    if (most := 1 - fewest / domain.tokens_before) >= _MIN_SAVING:
        reason += f" More tokens would save up to {most:.0%}, given enough text to learn them from."
    return "keep", reason
