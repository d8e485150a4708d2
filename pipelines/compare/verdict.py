"""Say which tokenizer wins on one domain, which one to use, and what would change that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pipelines.compare.result import ComparedTokenizer, CompareResult, Measurement
from pipelines.reporting.text import format_percent
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.prediction import NgramScores, predict_each
from tokenizer_training.analysis.recommendation import Recommendation, recommend
from tokenizer_training.analysis.standings import SizeGroup, group_by_size
from tokenizer_training.formatting import join_all, join_names
from tokenizer_training.loading.base import AbstractTokenizer

# GPT-2 has a layer for each 64 of its width, and so has the size `tiny`, whose width this is.
_WIDTH_PER_LAYER, _SMALL_WIDTH = 64, 128
_MANY_EPOCHS, _MORE_TEXT = 10, 100


def find_winner(rows: Sequence[Measurement], sizes: Sequence[SizeGroup]) -> str | None:
    """Return the only leader by bigram score, or else the only lossless vocabulary."""
    leaders = [name for group in sizes for name in group.leaders]
    names = leaders or [row.tokenizer for row in rows if not row.lossy and row.vocab_size]
    return names[0] if len(names) == 1 else None


def describe_loss(row: Measurement) -> str:
    """Say in a few words what a tokenizer does to the text. A lossless one gets an empty string."""
    # A stored result without `changed_rate` counted changed spacing as lost.
    if row.lost_rate and row.changed_rate is not None:
        return f"loses {format_percent(row.lost_rate)} of the text"
    if row.changed_rate and not row.unknown_rate:
        share = format_percent(row.changed_rate)
        return f"changes {share} of the text, only in spacing, punctuation or case"
    if row.round_trip_rate < 1:
        return f"alters {format_percent(1 - row.round_trip_rate)} of the texts"
    return "can lose text" if row.lossy else ""


def describe_lossy_rival(rows: Sequence[Measurement], best: Mapping[str, str | None]) -> str:
    """Say where a lossy vocabulary needs less than half the tokens of that domain's best."""
    tokens = {row.domain: row.tokens for row in rows if row.tokenizer == best.get(row.domain)}
    lossy = [row for row in rows if row.lossy and row.vocab_size]
    rivals = [row for row in lossy if 2 * row.tokens < tokens.get(row.domain, 0)]
    if not rivals:
        return ""
    rival = min(rivals, key=lambda row: (row.lost_rate or 0, row.tokens / tokens[row.domain]))
    where = f" on {rival.domain}" if len(best) > 1 else ""
    sentence = (
        f"{rival.tokenizer} needs less than half the tokens of {best[rival.domain]}{where} "
        f"({rival.tokens:,} against {tokens[rival.domain]:,}), but it is lossy: it "
        f"{describe_loss(rival)}."
    )
    others = join_names({row.domain: row for row in rivals if row.domain != rival.domain})
    return f"{sentence} A lossy one also needs less than half on {others}." if others else sentence


def even_first(
    tokenizers: Sequence[ComparedTokenizer], rows: Sequence[Measurement]
) -> list[ComparedTokenizer]:
    """Return the lossless vocabularies, the most even across the languages first."""
    # A tokenizer that turns a whole script into unknown tokens would look the fairest of all.
    lossy = {row.tokenizer for row in rows if row.lossy}
    lossless = [t for t in tokenizers if t.tokenizer not in lossy and t.vocab_size]
    return sorted(lossless, key=lambda tokenizer: tokenizer.gini or 0)


def parity_verdict(tokenizers: Sequence[ComparedTokenizer], rows: Sequence[Measurement]) -> str:
    """Say which tokenizer treats the languages most evenly."""
    if not (lossless := even_first(tokenizers, rows)):
        return "Each tokenizer is lossy or has no vocabulary, so none is called the most even."
    best = lossless[0]
    verdict = f"{best.tokenizer} has a Gini coefficient of {best.gini:.3f}"
    if len(lossless) > 1:
        rivals = "lossless vocabularies" if len(lossless) < len(tokenizers) else "tokenizers"
        verdict += f", the most even of the {rivals}"
    tokens = {row.domain: row.tokens for row in rows if row.tokenizer == best.tokenizer}
    longest, shortest = (pick(tokens, key=tokens.__getitem__) for pick in (max, min))
    if (ratio := tokens[longest] / tokens[shortest]) > 1:
        verdict += f". With it, {longest} takes {ratio:.2f} times as many tokens as {shortest}"
    return f"{verdict}. {describe_lossy_rival(rows, dict.fromkeys(tokens, best.tokenizer))}".strip()


def domains_by_choice(result: CompareResult) -> dict[str, list[str]]:
    """Return each tokenizer to use, with its domains. Parallel text has one for all languages."""
    if result.parity_verdict:
        most_even = even_first(result.tokenizers, result.results)[:1]
        return {each.tokenizer: [domain.name for domain in result.domains] for each in most_even}
    names = filter(None, (domain.recommended for domain in result.domains))
    return {name: [d.name for d in result.domains if d.recommended == name] for name in names}


@dataclass(frozen=True)
class _Training:
    """A model and a budget to recommend a tokenizer for."""

    width: int
    epochs: float
    """The epochs with the cheapest tokenizer. The others get the same FLOPs."""
    text_bytes: int

    def predict(self, ngrams: Mapping[str, NgramScores]) -> dict[str, Estimate]:
        blocks = 12 * self.width**2 * max(1, round(self.width / _WIDTH_PER_LAYER))
        bytes_per_flop = {
            name: scores.bytes_per_token / (blocks + scores.vocab_size * self.width)
            for name, scores in ngrams.items()
        }
        fastest = max(bytes_per_flop.values())
        epochs = {name: self.epochs * rate / fastest for name, rate in bytes_per_flop.items()}
        return predict_each(ngrams, epochs, self.text_bytes)


def recommend_on_domain(
    rows: Sequence[Measurement],
    tokenizers: Mapping[str, AbstractTokenizer],
    bigrams: Mapping[str, Estimate],
    ngrams: Mapping[str, NgramScores],
    text_bytes: int,
    width: int,
) -> tuple[str | None, str]:
    """Return the tokenizer to use, or None if each one is lossy, and the reasons."""
    lossless = {row.tokenizer: row for row in rows if not row.lossy and row.vocab_size}
    bytes_per_token = {name: row.bytes_per_token or 0 for name, row in lossless.items()}
    if not lossless:
        return None, "Each tokenizer is lossy or has no vocabulary, so none is recommended."
    # The bigram score picks within a size, as in the table, and the prediction between sizes.
    groups = group_by_size({name: lossless[name].vocab_size or 0 for name in bigrams})
    picks = [recommend({n: bigrams[n] for n in g}, tokenizers, bytes_per_token) for g in groups]
    name = max(lossless, key=bytes_per_token.__getitem__)
    best = Recommendation(name, "", [])
    if len(lossless) == 1:
        kind = "measured" if len(rows) == 1 else "that has a vocabulary and is lossless"
        reasons = [f"{name} is the only tokenizer {kind}."]
    elif not picks:
        reasons = [f"{name} is the lossless one with the fewest tokens. More text may change that."]
    elif len(picks) == 1:
        best, reasons = picks[0], [picks[0].explain("bigram score")]
    else:
        finalists = {pick.tokenizer: ngrams[pick.tokenizer] for pick in picks}
        usual = _Training(width, 1, text_bytes)
        best = recommend(usual.predict(finalists), tokenizers, bytes_per_token)
        index = [*finalists].index(best.tokenizer)
        model = f"a new model of width {width:,} that sees this text once"
        reasons = [best.explain(f"bits per byte that n-gram models predict for {model}")]
        reasons.append(picks[index].explain("bigram score at its size"))
        if (lowest := min(bigrams, key=lambda name: bigrams[name].value)) not in groups[index]:
            reasons.append(f"{lowest} has a lower bigram score, which cannot compare sizes.")
        variations = {
            f"with {_MORE_TEXT} times the text": replace(usual, text_bytes=_MORE_TEXT * text_bytes),
            f"for {_MANY_EPOCHS} epochs": replace(usual, epochs=_MANY_EPOCHS),
            f"at width {_SMALL_WIDTH}": replace(usual, width=min(width, _SMALL_WIDTH)),
        }
        conditions_by_name: dict[str, list[str]] = {}
        for condition, training in variations.items():
            other = recommend(training.predict(finalists), tokenizers, bytes_per_token).tokenizer
            if other != best.tokenizer:
                conditions_by_name.setdefault(other, []).append(condition)
        for name, conditions in conditions_by_name.items():
            reasons.append(f"The choice changes to {name} {join_all(conditions, 'or')}.")
        # Each condition, such as "If it must load in tiktoken", gets one alternative.
        both = {s.partition(",")[0]: s for s in picks[index].alternatives + best.alternatives}
        best = replace(best, alternatives=[*both.values()])
    rival = describe_lossy_rival(rows, {rows[0].domain: best.tokenizer})
    return best.tokenizer, " ".join(filter(None, [*reasons, rival, *best.alternatives]))
