"""Describe what each corpus is made of."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from pipelines import keywords
from pipelines.stats.result import DomainStats, StatsResult, WordCount
from tokenizer_training.analysis.scripts import CharacterCounts, unspaced_script
from tokenizer_training.analysis.words import (
    MAX_MEAN_WORD_CHARACTERS,
    MIN_WORDS,
    WordFinder,
    count_words,
    fit_heaps,
)
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.held_out.near_duplicates import near_duplicate_share
from tokenizer_training.progress import Progress, Step, silent

_MAX_LISTED_WORDS, _MAX_WORD_CHARACTERS = 20, 100


@keywords.public
def stats(
    *corpora: CorpusLike,
    pattern: str = "unicode",
    reading: ReadOptions | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Reading],
) -> StatsResult:
    """Return the size, scripts, word counts and Heaps' law fit of each corpus.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        pattern: What counts as a word: `unicode`, `english`, `punctuation` or a regular expression.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `reading`, such as `column="text"`.

    Example:
        >>> subwordlab.stats("molecules.csv").domains[0].documents
    """
    finder = WordFinder(pattern)
    domains = read_corpora(corpora, reading, progress)
    results = [_domain_stats(domain, finder, progress) for domain in domains]
    return StatsResult(pattern=pattern, domains=results)


def _domain_stats(corpus: Corpus, finder: WordFinder, progress: Progress) -> DomainStats:
    characters = CharacterCounts()
    words = count_words(_whole_word_texts(corpus, characters, progress), finder)
    counts_by_rank = np.sort(np.fromiter(words.counts.values(), np.int64))[::-1]
    types = len(counts_by_rank)
    ranks = sorted({*map(round, np.geomspace(1, types, 60))}) if types else []
    scripts = characters.script_shares()
    warnings = []
    if unspaced := unspaced_script(scripts):
        warnings.append(
            f"{unspaced} is written without spaces, so a word here is whatever the pattern "
            "matches, often a whole phrase. To count characters, give --pattern '\\p{L}'."
        )
    elif words.total and characters.total > MAX_MEAN_WORD_CHARACTERS * words.total:
        warnings.append("This text has few words for its length, so word statistics say little.")
    if words.total < MIN_WORDS:
        warnings.append(f"Heaps' law needs at least {MIN_WORDS:,} words.")
    progress(Step("Looking for near-duplicates"))
    notes = corpus.stored[0].notes
    return DomainStats(
        name=corpus.name,
        documents=corpus.documents,
        bytes=corpus.bytes,
        characters=characters.total,
        bytes_per_character=corpus.bytes / characters.total,
        scripts=scripts,
        words=words.total,
        types=types,
        duplicates=corpus.documents - len(np.unique(corpus.document_hashes())),
        near_duplicate_share=near_duplicate_share(corpus),
        empty_records=notes.empty_records,
        bad_records=notes.bad_records,
        skipped_parts=notes.turns.skipped_parts.total(),
        cuts=corpus.cuts,
        commonest_words=[
            WordCount(word=_truncate(word), count=count)
            for word, count in words.counts.most_common(_MAX_LISTED_WORDS)
        ],
        heaps=fit_heaps(words),
        zipf=[(rank, int(counts_by_rank[rank - 1])) for rank in ranks],
        warnings=warnings,
    )


def _whole_word_texts(
    corpus: Corpus, characters: CharacterCounts, progress: Progress
) -> Iterator[str]:
    """Yield the chunks, rejoined where one ends inside a word, and count their characters."""
    pending: list[str] = []
    done, total = 0, corpus.bytes
    for batch in corpus.batches():
        joined = "".join(chunk.text for chunk in batch)
        characters.add(joined)
        for chunk in batch:
            is_mid_word = chunk.continues and chunk.text[0].isalnum() and pending[-1][-1].isalnum()
            if pending and not is_mid_word:
                yield "".join(pending)
                pending = []
            pending.append(chunk.text)
        done += len(joined.encode())
        progress(Step(f"Counting {corpus.name}", done, total))
    yield "".join(pending)


def _truncate(word: str) -> str:
    """Cut a word short for display, since a whole genome is one word."""
    return word if len(word) <= _MAX_WORD_CHARACTERS else word[:_MAX_WORD_CHARACTERS] + "…"
