"""What the figures of a comparison allow one to say, and no more."""

from collections.abc import Sequence

from pipelines.compare.result import ComparedTokenizer, Measurement
from tokenizer_training.analysis.standings import SizeGroup, describe_size_groups
from tokenizer_training.formatting import abbreviate, join_names


def domain_verdict(
    results: Sequence[Measurement], sizes: Sequence[SizeGroup]
) -> tuple[str | None, str]:
    """The winner, if there is one, and a sentence or two."""
    exact = {one.tokenizer: one for one in results if not one.lossy and one.vocab_size}
    if not exact:
        return None, "Each tokenizer can lose text or has no vocabulary, so none is recommended."
    shortest = min(exact.values(), key=lambda one: one.tokens)
    if len(exact) == 1:
        why = "one measured" if len(results) == 1 else "one with a vocabulary that loses no text"
        return shortest.tokenizer, f"{shortest.tokenizer} is the only {why}."
    shortest_of_all = [name for name, one in exact.items() if one.tokens == shortest.tokens]
    compression = (
        f"{join_names(shortest_of_all)} compress{'es' * (len(shortest_of_all) == 1)} best."
    )
    if not sizes:
        return None, f"{compression} The text is too short for a bigram."
    if len(sizes) > 1:
        return None, " ".join([*describe_size_groups(sizes), _trade(exact, sizes)])

    best, second = (exact[name] for name in sizes[0].tokenizers[:2])
    if second.p_value is None:
        doubt = "but on so little text that may be chance"
        return None, f"{best.tokenizer} is easiest for a bigram to predict, {doubt}. {compression}"
    if len(leaders := sizes[0].leaders) > 1:
        tie = "share first place: by the bigram, none is clearly ahead of the rest"
        return None, f"{join_names(leaders, 4)} {tie}. {compression}"
    lead = (second.gap or 0) / (second.bigram_bits_per_byte or 1)
    return best.tokenizer, (
        f"{best.tokenizer} is easiest for a bigram to predict, {lead:.1%} ahead of "
        f"{second.tokenizer}; "
        + ("it also compresses best." if shortest_of_all == [best.tokenizer] else compression)
    )


def _trade(exact: dict[str, Measurement], sizes: Sequence[SizeGroup]) -> str:
    small, large = (exact[group.tokenizers[0]] for group in (sizes[0], sizes[-1]))
    lowest = min(exact.values(), key=lambda one: one.bigram_bits_per_byte or 0)
    return (
        f"Between sizes no winner is named; {lowest.tokenizer} has the lowest bigram figure. "
        f"{large.tokenizer} holds {large.bytes_per_token:.2f} bytes a token for "
        f"{abbreviate(large.embedding_parameters or 0)} embedding parameters, and {small.tokenizer} "
        f"{small.bytes_per_token:.2f} for {abbreviate(small.embedding_parameters or 0)}."
    )


def parity_verdict(tokenizers: Sequence[ComparedTokenizer], results: Sequence[Measurement]) -> str:
    # One that turns a whole script into unknown tokens would look the fairest of all.
    lossy = {one.tokenizer for one in results if one.lossy}
    exact = [one for one in tokenizers if one.tokenizer not in lossy and one.vocab_size]
    if not exact:
        return "Each tokenizer loses text or has no vocabulary, so none is called the most even."
    best = min(exact, key=lambda one: one.gini or 0)
    own = [one for one in results if one.tokenizer == best.tokenizer]
    dearest, cheapest = (pick(own, key=lambda one: one.tokens) for pick in (max, min))
    verdict = f"{best.tokenizer} has a Gini of {best.gini:.3f}"
    if len(exact) > 1:
        verdict += ", the most even" + " lossless vocabulary" * (len(exact) < len(tokenizers))
    if dearest.tokens == cheapest.tokens:
        return f"{verdict}."
    times = dearest.tokens / cheapest.tokens
    return f"{verdict}: {dearest.domain} takes {times:.2f} times the tokens of {cheapest.domain}."
