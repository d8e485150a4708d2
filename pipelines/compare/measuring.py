"""Every metric of every tokenizer on one domain."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipelines.compare.metrics import SAMPLED_METRICS, Sums
from pipelines.compare.options import Domain, MetricOptions
from pipelines.compare.result import ComparedDomain, Measurement
from pipelines.compare.sample import TextSample, TokenizedSample, worst_splits
from pipelines.compare.token_counts import TokenCounts
from pipelines.compare.verdict import domain_verdict
from pipelines.compare.vocabulary import RARE_COUNT, entropy_bits
from pipelines.show import tokenize_with_each
from tokenizer_training.analysis.bigram import MAX_FITTED_BYTES, bigram_by_part
from tokenizer_training.analysis.heaps import Heaps, fit_heaps
from tokenizer_training.analysis.intervals import Estimate, Interval, ratio_interval
from tokenizer_training.analysis.standings import standings_by_size
from tokenizer_training.analysis.words import WordFinder, count_words
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.split import split_corpus
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer
from tokenizer_training.progress import Progress, Step
from tokenizer_training.training.profiles import detect_profile

_BIGRAM_SCORED_BYTES = 500_000
_EXAMPLE_CHARACTERS = 240
# Edit distance takes time with the square of a chunk's length.
_SAMPLED_CHARACTERS = 4000
# Every batch ends with cores waiting for the last chunk, so a large one wastes less.
_BATCH_CHARACTERS = 1_500_000


def count_tokens(
    text: Corpus, candidates: Sequence[BaseTokenizer], progress: Progress, *, by_document: bool
) -> list[TokenCounts]:
    counts = [TokenCounts(one, text, by_document=by_document) for one in candidates]
    total = text.bytes
    for batch in text.batches(_BATCH_CHARACTERS):
        for count in counts:
            count.add(batch)
        progress(Step(f"Counting on {text.name}", int(counts[0].block_bytes.sum()), total))
    return counts


def measure_domain(
    domain: Domain,
    counts: Sequence[TokenCounts],
    options: MetricOptions,
    seed: int,
    progress: Progress,
) -> tuple[ComparedDomain, list[Measurement]]:
    text, split = domain.measured.text, domain.measured.split
    sampled = text.sample(int(options.sample_bytes), seed)
    profile = domain.profile or options.profile
    profile = profile or detect_profile([t for _, texts in sampled.passages() for t in texts])
    sample = TextSample(list(sampled.chunks(_SAMPLED_CHARACTERS)), profile, seed)
    fitted, scored = _bigram_texts(domain, seed)
    fitted_on, scored_on = list(fitted.chunks()), list(scored.chunks())
    has_bigram = bool(fitted_on and scored_on)

    results, bigrams = [], {}
    for done, count in enumerate(counts):
        progress(Step(f"Measuring on {text.name}", done, len(counts)))
        tokenizer, found = count.tokenizer, TokenizedSample(sample, count.tokenizer)
        sums = {name: metric(found) for name, metric in SAMPLED_METRICS.items()}
        sums["bigram_bits_per_byte"] = None
        # What a lossy tokenizer drops costs it no bits, so it gets no figure.
        if has_bigram and isinstance(tokenizer, VocabTokenizer) and not count.is_lossy:
            bits = sums["bigram_bits_per_byte"] = bigram_by_part(tokenizer, fitted_on, scored_on)
            bigrams[tokenizer.name] = Estimate.of(*bits)
        ratios, intervals = _ratios(sums)
        intervals |= {"bytes_per_token": _compression_interval(count), "parity": None}
        results.append(
            Measurement(
                tokenizer=tokenizer.name,
                domain=text.name,
                split=split,
                **_counted(count, options),
                **ratios,
                intervals=intervals,
                worst_splits=worst_splits(found),
            )
        )
    sizes, standings = standings_by_size(bigrams, {r.tokenizer: r.vocab_size or 0 for r in results})
    rivals = {name for group in sizes if len(group.tokenizers) > 1 for name in group.tokenizers}
    results = [
        replace(one, **vars(standings[one.tokenizer])) if one.tokenizer in rivals else one
        for one in results
    ]
    winner, verdict = domain_verdict(results, sizes)
    example = next(text.chunks()).text.strip()[:_EXAMPLE_CHARACTERS]
    described = ComparedDomain(
        name=text.name,
        split=split,
        profile=profile,
        left_out_passages=domain.measured.left_out_passages,
        sample_bytes=sampled.bytes,
        bigram_fitted_bytes=fitted.bytes if has_bigram else None,
        bigram_scored_bytes=scored.bytes if has_bigram else None,
        sizes=sizes,
        winner=winner,
        verdict=verdict,
        example=tokenize_with_each(example, [count.tokenizer for count in counts]),
        heaps=_heaps([one.text for one in fitted_on]) if sample.has_words else Heaps(),
    )
    return described, results


def _bigram_texts(domain: Domain, seed: int) -> tuple[Corpus, Corpus]:
    """What it is fitted on and what it is scored on. The two never share a passage."""
    fitted, scored = domain.other_text, domain.measured.text
    if fitted.bytes < scored.bytes:
        fitted = split_corpus(scored, 0.2).train
        scored = scored.where(~fitted.selected)
    return fitted.sample(MAX_FITTED_BYTES, seed), scored.sample(_BIGRAM_SCORED_BYTES, seed)


def _ratios(sums: dict[str, Sums | None]) -> tuple[dict[str, Any], dict[str, Interval | None]]:
    known = {name: one for name, one in sums.items() if one and one[1].any()}
    ratios = {name: float(tops.sum() / bottoms.sum()) for name, (tops, bottoms) in known.items()}
    return ratios, {name: ratio_interval(*known[name]) if name in known else None for name in sums}


def _compression_interval(count: TokenCounts) -> Interval | None:
    """Found for tokens a byte, so that every tokenizer has the same blocks and the same draws."""
    inverse = ratio_interval(count.block_tokens, count.block_bytes)
    if inverse is None or not inverse.low:
        return None
    return replace(inverse, low=1 / inverse.high, high=1 / inverse.low)


def _counted(count: TokenCounts, options: MetricOptions) -> dict[str, Any]:
    """The figures that cover all of the text."""
    tokenizer, tokens, size = count.tokenizer, count.tokens, int(count.block_bytes.sum())
    figures: dict[str, Any] = {
        "bytes": size,
        "characters": count.characters,
        "tokens": tokens,
        "lossy": count.is_lossy,
        "round_trip_rate": count.round_trips / count.texts,
    }
    if tokens:
        figures["bytes_per_token"] = size / tokens
        figures["characters_per_token"] = count.characters / tokens
        figures["context_characters"] = options.context * count.characters / tokens
    if isinstance(tokenizer, VocabTokenizer):
        figures["vocab_size"] = tokenizer.vocab_size
        figures["embedding_parameters"] = tokenizer.vocab_size * options.width
        figures |= _vocabulary_use(count, tokenizer, options) if tokens else {}
    return figures


def _vocabulary_use(
    count: TokenCounts, codec: VocabTokenizer, options: MetricOptions
) -> dict[str, Any]:
    used = count.frequencies[count.frequencies > 0]
    size = len(used) if options.efficiency_over == "used" else codec.vocab_size
    shannon, renyi = entropy_bits(used), entropy_bits(used, options.renyi_order)
    unknown = 0 if codec.unknown_id is None else int(count.frequencies[codec.unknown_id])
    return {
        "used_rate": len(used) / codec.vocab_size,
        "rare_rate": float((used < RARE_COUNT).mean()),
        "entropy_bits": shannon,
        "shannon_efficiency": shannon / math.log2(size) if size > 1 else None,
        "renyi_efficiency": renyi / math.log2(size) if size > 1 else None,
        "efficiency_vocab_size": size,
        "unknown_rate": unknown / count.tokens,
    }


def _heaps(texts: Sequence[str]) -> Heaps:
    words = count_words(texts, WordFinder("unicode"))
    return fit_heaps(words.first_places, words.total)
