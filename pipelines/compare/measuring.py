"""Select the text of each domain, and measure every tokenizer on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import regex

from pipelines.compare import parity
from pipelines.compare.options import MetricOptions
from pipelines.compare.result import (
    ComparedDomain,
    ComparedTokenizer,
    CompareResult,
    Measurement,
    Overlap,
)
from pipelines.compare.sample import TextSample, TokenizedSample
from pipelines.compare.token_counts import TokenCounts
from pipelines.compare.verdict import find_winner, parity_verdict, recommend_on_domain
from pipelines.reporting.text import describe_size_groups, fold_notes
from pipelines.show import tokenize_with_each
from tokenizer_training.analysis.intervals import Estimate, ratio_interval
from tokenizer_training.analysis.ngram import MAX_FITTED_BYTES, bigram_bits_by_part
from tokenizer_training.analysis.parts import weight_by_share
from tokenizer_training.analysis.prediction import NgramScores, score_ngrams
from tokenizer_training.analysis.standings import group_by_size, standings_by_size
from tokenizer_training.analysis.words import Heaps, WordFinder, count_words, fit_heaps
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.held_out.eval_text import EvalText, select_eval_text
from tokenizer_training.held_out.near_duplicates import find_near_duplicates
from tokenizer_training.held_out.split import split_corpus
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer
from tokenizer_training.progress import Note, Progress

_MAX_BIGRAM_SCORED_BYTES = 500_000
_MAX_EXAMPLE_CHARACTERS = 240
_MAX_MERGES_SHOWN = 20
_WORD_POSITION_PREFIX = regex.compile(r"\A(?:##|▁| )(?=.)", regex.DOTALL)


@dataclass(frozen=True)
class Domain:
    """The text to measure, with more text like it to fit the bigram model on."""

    eval_text: EvalText
    bigram_text: Corpus
    profile: str | None = None
    """A profile for this domain alone, which overrides that of the options."""
    wants_recommendation: bool = True


@dataclass(frozen=True)
class Comparison:
    """The tokenizers to compare, and the settings that every domain shares."""

    candidates: Sequence[AbstractTokenizer]
    options: MetricOptions
    seed: int
    progress: Progress
    is_parallel: bool = False

    def select_domains(self, corpora: Sequence[Corpus], split: str | None) -> list[Domain]:
        """Select the text to measure in each corpus, without what any candidate was trained on."""
        indexes = [candidate.contamination for candidate in self.candidates]
        texts = [
            select_eval_text(text, indexes, default_split="validation", requested_split=split)
            for text in corpora
        ]
        texts = parity.keep_shared_lines(texts) if self.is_parallel else texts
        for note in fold_notes((t.text.name, note) for t in texts for note in t.notes):
            self.progress(Note(note))
        return [Domain(t, t.other_text(whole)) for t, whole in zip(texts, corpora, strict=True)]

    def measure(self, domains: Sequence[Domain]) -> CompareResult:
        """Measure each tokenizer on each domain."""
        candidates, is_parallel = self.candidates, self.is_parallel
        summaries, results, reference = [], list[Measurement](), list[TokenCounts]()
        for domain in domains:
            summary, rows, counts = self._measure_domain(domain)
            reference = reference or counts  # Parity is relative to the first language.
            summaries.append(summary)
            results += map(parity.with_parity, rows, counts, reference) if is_parallel else rows
        tokenizers = [_summarize(each, results if is_parallel else []) for each in candidates]
        return CompareResult(
            options=self.options,
            tokenizers=tokenizers,
            overlaps=_vocabulary_overlaps([c for c in candidates if isinstance(c, VocabTokenizer)]),
            domains=summaries,
            results=results,
            parity_verdict=parity_verdict(tokenizers, results) if is_parallel else None,
        )

    def _measure_domain(
        self, domain: Domain
    ) -> tuple[ComparedDomain, list[Measurement], list[TokenCounts]]:
        """Return the domain's summary, with a row of metrics and the counts for each tokenizer."""
        options, seed, text = self.options, self.seed, domain.eval_text.text
        sample_text = text.sample(int(options.sample_bytes), seed)
        sample = TextSample(sample_text, domain.profile or options.profile, seed)
        fit_text, score_text = _bigram_texts(domain, seed)
        fit_chunks = list(fit_text.chunks())
        has_bigram = bool(fit_chunks and len(score_text))
        rows, counts, bigrams, ngrams = self._measure_each(domain, sample, fit_chunks, score_text)
        vocab_sizes = {row.tokenizer: row.vocab_size or 0 for row in rows}
        sizes, standings = standings_by_size(bigrams, vocab_sizes)
        # A tokenizer that is alone in its vocabulary size gets no place.
        placed = {name for group in sizes if len(group.tokenizers) > 1 for name in group.tokenizers}
        rows = [
            replace(r, **vars(standings[r.tokenizer])) if r.tokenizer in placed else r for r in rows
        ]
        recommended, verdict = None, " ".join(describe_size_groups(sizes))
        if domain.wants_recommendation:
            text_bytes = text.bytes + domain.bigram_text.bytes
            recommended, verdict = recommend_on_domain(
                rows,
                {c.name: c for c in self.candidates},
                bigrams,
                ngrams,
                text_bytes,
                options.width,
            )
        example = next(text.chunks()).text.strip()[:_MAX_EXAMPLE_CHARACTERS]
        heaps = Heaps()
        if sample.has_words:
            words = count_words([chunk.text for chunk in fit_chunks], WordFinder("unicode"))
            heaps = fit_heaps(words)
        summary = ComparedDomain(
            name=text.name,
            split=domain.eval_text.split,
            profile=sample.profile,
            left_out_passages=domain.eval_text.left_out_passages,
            sample_bytes=sample_text.bytes,
            bigram_fitted_bytes=fit_text.bytes if has_bigram else None,
            bigram_scored_bytes=score_text.bytes if has_bigram else None,
            sizes=sizes,
            winner=find_winner(rows, sizes),
            verdict=verdict,
            example=tokenize_with_each(example, self.candidates),
            heaps=heaps,
            is_weighted=bool(text.shares),
            recommended=recommended,
            recommendation=f"Use {recommended}. {verdict}" if recommended else "",
            cuts=text.cuts,
        )
        return summary, rows, counts

    def _measure_each(
        self, domain: Domain, sample: TextSample, fit_chunks: list[Chunk], score_text: Corpus
    ) -> tuple[list[Measurement], list[TokenCounts], dict[str, Estimate], dict[str, NgramScores]]:
        """Return each tokenizer's row and counts, and the lossless ones' scores by name."""
        text, split = domain.eval_text.text, domain.eval_text.split
        score_chunks = list(score_text.chunks())
        # The text that a lossy tokenizer drops costs it no bits, so it gets no bigram score.
        vocabularies = {
            c.name: c
            for c in self.candidates
            if isinstance(c, VocabTokenizer) and not c.is_lossy_by_design
        }
        # The bigram score favours the larger vocabulary, so it cannot compare sizes.
        has_sizes = len(group_by_size({name: c.vocab_size for name, c in vocabularies.items()})) > 1
        rows, all_counts, bigrams, ngrams = [], [], {}, {}
        for tokenizer in self.candidates:
            scored = vocabularies.get(tokenizer.name) if fit_chunks and score_chunks else None
            again = (sample.chunks + score_chunks, fit_chunks) if scored else (sample.chunks, [])
            with tokenizer.keeping(*again):
                counts = TokenCounts(tokenizer, text, self.progress, by_document=self.is_parallel)
                tokenized = TokenizedSample(sample, tokenizer)
                ratios = tokenized.measure() | {"bigram_bits_per_byte": None}
                if scored and not counts.is_lossy:
                    bits_and_bytes = bigram_bits_by_part(scored, fit_chunks, score_chunks)
                    bits_and_bytes = weight_by_share(score_text, *bits_and_bytes)
                    ratios["bigram_bits_per_byte"] = bits_and_bytes
                    bigrams[scored.name] = Estimate.of(*bits_and_bytes)
                    if has_sizes and domain.wants_recommendation:
                        (ngrams[scored.name],) = score_ngrams(scored, fit_chunks, [score_text])
            all_counts.append(counts)
            values: dict[str, Any] = counts.metrics(self.options)
            intervals = dict.fromkeys([*ratios, "bytes_per_token", "parity"])
            intervals["bytes_per_token"] = counts.bytes_per_token_interval()
            for key, ratio in ratios.items():
                if ratio and ratio[1].any():
                    values[key] = float(ratio[0].sum() / ratio[1].sum())
                    intervals[key] = ratio_interval(*ratio)
            values |= {"intervals": intervals, "worst_splits": tokenized.worst_splits()}
            rows.append(
                Measurement(tokenizer=tokenizer.name, domain=text.name, split=split, **values)
            )
        return rows, all_counts, bigrams, ngrams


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


def _summarize(tokenizer: AbstractTokenizer, languages: Sequence[Measurement]) -> ComparedTokenizer:
    vocab = tokenizer if isinstance(tokenizer, VocabTokenizer) else None
    token_counts = [row.tokens for row in languages if row.tokenizer == tokenizer.name]
    return ComparedTokenizer(
        tokenizer=tokenizer.name,
        algorithm=vocab.algorithm if vocab else None,
        vocab_size=vocab.vocab_size if vocab else None,
        first_merges=vocab.first_merges(_MAX_MERGES_SHOWN) if vocab else [],
        gini=parity.gini(token_counts) if any(token_counts) else None,
        note=tokenizer.note,
    )


def _vocabulary_overlaps(tokenizers: Sequence[VocabTokenizer]) -> list[Overlap]:
    if len(tokenizers) < 2:  # Listing a large vocabulary is slow.
        return []
    vocabs, overlaps = {}, []
    for tokenizer in tokenizers:
        tokens = filter(None, map(tokenizer.token_text, range(tokenizer.vocab_size)))
        vocabs[tokenizer.name] = {_WORD_POSITION_PREFIX.sub("", token) for token in tokens}
    for a, b in combinations(vocabs, 2):
        shared = len(vocabs[a] & vocabs[b])
        union = max(1, len(vocabs[a]) + len(vocabs[b]) - shared)
        overlaps.append(Overlap(tokenizers=(a, b), shared=shared, jaccard=shared / union))
    return overlaps
