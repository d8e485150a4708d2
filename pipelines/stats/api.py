"""`stats`: what each domain is made of."""

from collections.abc import Iterator

import numpy as np

from pipelines.stats.result import DomainStats, StatsResult, WordCount
from tokenizer_training.analysis.heaps import MIN_WORDS, fit_heaps
from tokenizer_training.analysis.scripts import CharacterCounts, unspaced_script
from tokenizer_training.analysis.words import LONGEST_USUAL_WORD, WordFinder, count_words
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.progress import Progress, Step, silent

_COMMONEST = 20
_LONGEST_SHOWN_WORD = 100


def stats(
    *corpora: CorpusLike,
    pattern: str = "unicode",
    reading: ReadOptions | None = None,
    progress: Progress = silent,
) -> StatsResult:
    """Sizes, scripts, words and Heaps' law for each corpus.

    `pattern` says what a word is: `unicode`, `english`, `punctuation` or a regular expression.
    """
    finder = WordFinder(pattern)
    domains = read_corpora(corpora, reading, progress)
    return StatsResult(pattern=pattern, domains=[_describe(d, finder, progress) for d in domains])


def _describe(corpus: Corpus, finder: WordFinder, progress: Progress) -> DomainStats:
    characters = CharacterCounts()
    words = count_words(_texts(corpus, characters, progress), finder)
    ranked = np.sort(np.fromiter(words.counts.values(), np.int64))[::-1]
    ranks = (
        np.unique(np.geomspace(1, len(ranked), 60).round().astype(int)).tolist()
        if len(ranked)
        else []
    )
    scripts = characters.script_shares()
    warnings = []
    if unspaced := unspaced_script(scripts):
        warnings.append(
            f"{unspaced} is written without spaces, so a word here is whatever the pattern "
            "matches, often a whole phrase. To count characters, give --pattern '\\p{L}'."
        )
    elif words.total and characters.total > LONGEST_USUAL_WORD * words.total:
        warnings.append(
            "This text has few words for its length, so the figures on words say little."
        )
    if words.total < MIN_WORDS:
        warnings.append(f"Heaps' law needs at least {MIN_WORDS:,} words.")
    summary = corpus.stored[0].summary
    return DomainStats(
        name=corpus.name,
        documents=corpus.documents,
        bytes=corpus.bytes,
        characters=characters.total,
        bytes_per_character=corpus.bytes / characters.total,
        scripts=scripts,
        words=words.total,
        types=len(ranked),
        duplicates=corpus.documents - len(np.unique(corpus.document_hashes())),
        empty_records=summary.empty_records,
        bad_records=summary.bad_records,
        commonest_words=[
            WordCount(word=_shortened(word), count=count)
            for word, count in words.counts.most_common(_COMMONEST)
        ],
        heaps=fit_heaps(words.first_places, words.total),
        zipf=[(rank, int(ranked[rank - 1])) for rank in ranks],
        warnings=warnings,
    )


def _texts(corpus: Corpus, characters: CharacterCounts, progress: Progress) -> Iterator[str]:
    """Chunks, joined again where one ends inside a word."""
    held: list[str] = []
    done, total = 0, corpus.bytes
    for batch in corpus.batches():
        joined = "".join(chunk.text for chunk in batch)
        characters.add(joined)
        for chunk in batch:
            is_inside_word = chunk.continues and chunk.text[0].isalnum() and held[-1][-1].isalnum()
            if held and not is_inside_word:
                yield "".join(held)
                held = []
            held.append(chunk.text)
        done += len(joined.encode())
        progress(Step(f"Counting {corpus.name}", done, total))
    yield "".join(held)


def _shortened(word: str) -> str:
    """A genome is one word."""
    return word if len(word) <= _LONGEST_SHOWN_WORD else word[:_LONGEST_SHOWN_WORD] + "…"
