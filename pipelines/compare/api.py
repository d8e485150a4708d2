"""Measure each tokenizer on each domain, on text that none of them was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Unpack

import regex

from pipelines import keywords
from pipelines.compare import parity
from pipelines.compare.measuring import Domain, measure_domain
from pipelines.compare.options import MetricOptions
from pipelines.compare.result import ComparedTokenizer, CompareResult, Measurement, Overlap
from pipelines.compare.token_counts import TokenCounts, count_tokens
from pipelines.reporting.results import locations_of
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import require_seed
from tokenizer_training.held_out.contamination import EvalText, select_eval_text
from tokenizer_training.loading.arguments import TokenizersLike, load_tokenizers
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result
from tokenizer_training.store.provenance import library_versions

_METHOD_VERSION = 2  # Raise it when a value is corrected, so that no cached one is reused.
_MAX_MERGES_SHOWN = 20
_WORD_POSITION_PREFIX = regex.compile(r"\A(?:##|▁| )(?=.)", regex.DOTALL)


@keywords.public
def compare(
    *corpora: CorpusLike,
    tokenizers: TokenizersLike,
    split: str | None = None,
    options: MetricOptions | None = None,
    reading: ReadOptions | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **settings: Unpack[keywords.Comparing],
) -> CompareResult:
    """Measure each tokenizer on each corpus, and return the metrics and a verdict per corpus.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizers: Folders, files, Hub ids, tokenizer objects, or baselines such as `bytes`.
        split: The split to measure: `validation`, `test`, `train` or `all`. The default is
            `validation` for a corpus that a tokenizer was trained on, and `all` for any other.
        seed: The random seed.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `options` and `reading`, such as `width=4096` or `parallel=True`.

    Example:
        >>> subwordlab.compare("molecules.csv", tokenizers=["runs/molecules/tokenizers", "bytes"])
    """
    require_seed(seed)
    candidates, reading = load_tokenizers(tokenizers, progress), reading or ReadOptions()
    texts = read_corpora(corpora, reading, progress, each_file=reading.parallel)
    is_parallel = reading.parallel and len(texts) > 1
    if is_parallel:
        reference = texts[0].name
        progress(Note(f"Parity is against {reference}. Give another file first to change that."))
        if reading.max_bytes is None:
            parity.require_same_length(texts)
    elif reading.parallel:
        progress(Note("Parity needs a second language, and only one file was given."))
    domains = _select_domains(texts, candidates, split, progress, is_parallel=is_parallel)
    options = options or MetricOptions()
    result = _compare_domains(domains, candidates, options, seed, progress, is_parallel=is_parallel)
    chosen = {domain.recommended for domain in result.domains}
    if is_parallel:
        chosen = {t.tokenizer for t in parity.even_first(result.tokenizers, result.results)[:1]}
    return result.located_at(*locations_of(candidates, chosen))


def compare_on_splits(
    train: Corpus,
    validation: EvalText,
    profile: str | None,
    other_corpora: Sequence[Corpus],
    candidates: Sequence[AbstractTokenizer],
    cache_file: Path,
    seed: int,
    progress: Progress,
) -> CompareResult:
    """Compare on a validation split and then on other corpora, or reuse the cached result.

    If the split is a mix, each of its corpora follows it as a domain of its own.
    """
    domains = [Domain(validation, train, profile)]
    if validation.text.shares:
        domains += [
            Domain(EvalText(text, validation.split), train_text, profile)
            for text, train_text in zip(validation.text.by_source(), train.by_source(), strict=True)
            if len(text)
        ]
    domains += _select_domains(other_corpora, candidates, None, progress)
    domains = [replace(domain, wants_recommendation=False) for domain in domains]
    texts = [domain.eval_text.text for domain in domains]
    key = fingerprint(
        _METHOD_VERSION,
        library_versions("tokenizers"),
        seed,
        profile,
        [(candidate.name, candidate.fingerprint) for candidate in candidates],
        [(text.sources, text.passage_hashes.tobytes()) for text in texts],
        train.passage_hashes.tobytes(),
        *train.shares or (),
    )
    return cached_result(
        cache_file,
        key,
        CompareResult,
        lambda: _compare_domains(domains, candidates, MetricOptions(), seed, progress),
        lambda: progress(Note("Already done: the comparison.")),
    )


def _select_domains(
    corpora: Sequence[Corpus],
    candidates: Sequence[AbstractTokenizer],
    split: str | None,
    progress: Progress,
    is_parallel: bool = False,
) -> list[Domain]:
    """Select the text to measure in each corpus, without what any candidate was trained on."""
    indexes = [candidate.contamination for candidate in candidates]
    texts = [
        select_eval_text(text, indexes, default_split="validation", requested_split=split)
        for text in corpora
    ]
    texts = parity.keep_shared_lines(texts) if is_parallel else texts
    for note in (note for text in texts for note in text.notes):
        progress(Note(note))
    return [
        Domain(text, text.other_text(whole)) for text, whole in zip(texts, corpora, strict=True)
    ]


def _compare_domains(
    domains: Sequence[Domain],
    candidates: Sequence[AbstractTokenizer],
    options: MetricOptions,
    seed: int,
    progress: Progress,
    is_parallel: bool = False,
) -> CompareResult:
    summaries, results, reference = [], list[Measurement](), list[TokenCounts]()
    for domain in domains:
        counts = count_tokens(domain.eval_text.text, candidates, progress, by_document=is_parallel)
        reference = reference or counts  # Parity is relative to the first language.
        summary, rows = measure_domain(domain, counts, options, seed, progress)
        summaries.append(summary)
        results += map(parity.with_parity, rows, counts, reference) if is_parallel else rows
    tokenizers = [_summarize(candidate, results if is_parallel else []) for candidate in candidates]
    return CompareResult(
        options=options,
        tokenizers=tokenizers,
        overlaps=_vocabulary_overlaps([c for c in candidates if isinstance(c, VocabTokenizer)]),
        domains=summaries,
        results=results,
        parity_verdict=parity.parity_verdict(tokenizers, results) if is_parallel else None,
    )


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
