"""Measure every tokenizer on one domain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipelines.compare.options import MetricOptions
from pipelines.compare.result import ComparedDomain, Measurement
from pipelines.compare.sample import TextSample, TokenizedSample
from pipelines.compare.token_counts import TokenCounts
from pipelines.compare.verdict import recommend_on_domain, winner_and_verdict
from pipelines.show import tokenize_with_each
from tokenizer_training.analysis.intervals import Estimate, ratio_interval
from tokenizer_training.analysis.ngram import MAX_FITTED_BYTES, bigram_bits_by_part
from tokenizer_training.analysis.parts import weight_by_share
from tokenizer_training.analysis.standings import standings_by_size
from tokenizer_training.analysis.words import Heaps, WordFinder, count_words, fit_heaps
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.held_out.contamination import EvalText
from tokenizer_training.held_out.near_duplicates import find_near_duplicates
from tokenizer_training.held_out.split import split_corpus
from tokenizer_training.loading.base import VocabTokenizer
from tokenizer_training.progress import Progress, Step

_MAX_BIGRAM_SCORED_BYTES = 500_000
_MAX_EXAMPLE_CHARACTERS = 240


@dataclass(frozen=True)
class Domain:
    """The text to measure, with more text like it to fit the bigram model on."""

    eval_text: EvalText
    bigram_text: Corpus
    profile: str | None = None
    """A profile for this domain alone, which overrides that of the options."""
    wants_recommendation: bool = True


def measure_domain(
    domain: Domain,
    counts_by_tokenizer: Sequence[TokenCounts],
    options: MetricOptions,
    seed: int,
    progress: Progress,
) -> tuple[ComparedDomain, list[Measurement]]:
    """Return the domain's summary, and a row of metrics for each tokenizer."""
    text, split = domain.eval_text.text, domain.eval_text.split
    sample_text = text.sample(int(options.sample_bytes), seed)
    sample = TextSample(sample_text, domain.profile or options.profile, seed)
    fit_text, score_text = _bigram_texts(domain, seed)
    fit_chunks, score_chunks = list(fit_text.chunks()), list(score_text.chunks())
    has_bigram = bool(fit_chunks and score_chunks)

    rows, bigrams = [], {}
    for done, counts in enumerate(counts_by_tokenizer):
        progress(Step(f"Measuring on {text.name}", done, len(counts_by_tokenizer)))
        tokenizer, tokenized = counts.tokenizer, TokenizedSample(sample, counts.tokenizer)
        ratios = tokenized.measure() | {"bigram_bits_per_byte": None}
        # The text that a lossy tokenizer drops costs it no bits, so it gets no bigram score.
        if has_bigram and isinstance(tokenizer, VocabTokenizer) and not counts.is_lossy:
            bits_and_bytes = bigram_bits_by_part(tokenizer, fit_chunks, score_chunks)
            bits_and_bytes = weight_by_share(score_text, *bits_and_bytes)
            ratios["bigram_bits_per_byte"] = bits_and_bytes
            bigrams[tokenizer.name] = Estimate.of(*bits_and_bytes)
        values: dict[str, Any] = counts.metrics(options)
        intervals = dict.fromkeys([*ratios, "bytes_per_token", "parity"])
        intervals["bytes_per_token"] = counts.bytes_per_token_interval()
        for key, ratio in ratios.items():
            if ratio and ratio[1].any():
                values[key] = float(ratio[0].sum() / ratio[1].sum())
                intervals[key] = ratio_interval(*ratio)
        values |= {"intervals": intervals, "worst_splits": tokenized.worst_splits()}
        rows.append(Measurement(tokenizer=tokenizer.name, domain=text.name, split=split, **values))

    sizes, standings = standings_by_size(bigrams, {r.tokenizer: r.vocab_size or 0 for r in rows})
    # A tokenizer that is alone in its vocabulary size gets no place.
    placed = {name for group in sizes if len(group.tokenizers) > 1 for name in group.tokenizers}
    rows = [
        replace(r, **vars(standings[r.tokenizer])) if r.tokenizer in placed else r for r in rows
    ]
    winner, verdict = winner_and_verdict(rows, sizes)
    recommended, recommendation = None, ""
    if domain.wants_recommendation:
        progress(Step(f"Choosing a tokenizer for {text.name}"))
        tokenizers = {counts.tokenizer.name: counts.tokenizer for counts in counts_by_tokenizer}
        text_bytes = text.bytes + domain.bigram_text.bytes
        recommended, recommendation = recommend_on_domain(
            rows, tokenizers, bigrams, fit_chunks, score_text, text_bytes, options.width
        )
    example = next(text.chunks()).text.strip()[:_MAX_EXAMPLE_CHARACTERS]
    heaps = Heaps()
    if sample.has_words:
        heaps = fit_heaps(count_words([chunk.text for chunk in fit_chunks], WordFinder("unicode")))
    summary = ComparedDomain(
        name=text.name,
        split=split,
        profile=sample.profile,
        left_out_passages=domain.eval_text.left_out_passages,
        sample_bytes=sample_text.bytes,
        bigram_fitted_bytes=fit_text.bytes if has_bigram else None,
        bigram_scored_bytes=score_text.bytes if has_bigram else None,
        sizes=sizes,
        winner=winner,
        verdict=verdict,
        example=tokenize_with_each(example, [counts.tokenizer for counts in counts_by_tokenizer]),
        heaps=heaps,
        is_weighted=bool(text.shares),
        recommended=recommended,
        recommendation=recommendation,
        cuts=text.cuts,
    )
    return summary, rows


def _bigram_texts(domain: Domain, seed: int) -> tuple[Corpus, Corpus]:
    """Return the texts to fit and to score the bigram model on, which do not overlap."""
    fitted, scored = domain.bigram_text, domain.eval_text.text
    if fitted.bytes < scored.bytes:
        fitted = split_corpus(scored, 0.2).train
        scored = scored.where(~fitted.selected)
    # Held-out text has been checked already, and any other text has not.
    if domain.eval_text.split not in ("validation", "test"):
        scored = scored.where(~find_near_duplicates(scored, fitted))
    return fitted.sample(MAX_FITTED_BYTES, seed), scored.sample(_MAX_BIGRAM_SCORED_BYTES, seed)
