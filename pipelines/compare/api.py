"""Measure each tokenizer on each domain, on text that none of them was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pipelines import keywords
from pipelines.compare import parity
from pipelines.compare.measuring import Comparison, Domain
from pipelines.compare.options import MetricOptions
from pipelines.compare.result import CompareResult
from pipelines.compare.verdict import domains_by_choice
from pipelines.models.arguments import load_tokenizers
from pipelines.reporting.results import locations_of
from pipelines.reporting.text import fold_notes
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import require_seed
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.loading.arguments import TokenizersLike
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result
from tokenizer_training.store.provenance import library_versions

_METHOD_VERSION = 3  # Raise it when a value or a verdict changes, so that no cached one is reused.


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
    candidates, reading = load_tokenizers(tokenizers), reading or ReadOptions()
    for note in fold_notes((c.name, f"{c.name}: {c.note}") for c in candidates if c.note):
        progress(Note(note))
    texts = read_corpora(corpora, reading, progress, each_file=reading.parallel)
    is_parallel = reading.parallel and len(texts) > 1
    if is_parallel:
        reference = texts[0].name
        progress(Note(f"Parity is against {reference}. Give another file first to change that."))
        if reading.max_bytes is None:
            parity.require_same_length(texts)
    elif reading.parallel:
        progress(Note("Parity needs a second language, and only one file was given."))
    comparison = Comparison(candidates, options or MetricOptions(), seed, progress, is_parallel)
    result = comparison.measure(comparison.select_domains(texts, split))
    return result.located_at(*locations_of(candidates, domains_by_choice(result)))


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
    comparison = Comparison(candidates, MetricOptions(), seed, progress)
    domains += comparison.select_domains(other_corpora, None)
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
        lambda: comparison.measure(domains),
        lambda: progress(Note("Already done: the comparison.")),
    )
