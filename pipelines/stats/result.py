"""The result of `stats`."""

from dataclasses import dataclass

from pipelines.reporting.results import TabularResult
from tokenizer_training.analysis.words import Heaps
from tokenizer_training.corpus.limit import CorpusCut


@dataclass(frozen=True, kw_only=True)
class WordCount:
    """A word and the number of times that it occurs."""

    word: str
    count: int


@dataclass(frozen=True, kw_only=True)
class DomainStats:
    """The statistics of one corpus. Its `types` are its distinct words."""

    name: str
    documents: int
    bytes: int
    characters: int
    bytes_per_character: float
    scripts: dict[str, float]
    """Each script's share of the characters that belong to a script."""
    words: int
    types: int
    duplicates: int
    """The number of documents that repeat an earlier one exactly."""
    near_duplicate_share: float
    """The share of the bytes in passages that nearly or exactly repeat earlier text."""
    empty_records: int
    bad_records: int
    skipped_parts: int
    """The images, tool calls and other parts of chats that are not text."""
    cuts: tuple[CorpusCut, ...]
    commonest_words: list[WordCount]
    heaps: Heaps
    zipf: list[tuple[int, int]]
    """Word ranks, evenly spaced on a log scale, with their counts."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class StatsResult(TabularResult):
    """The word pattern, and the statistics of each corpus."""

    _report = "pipelines.stats.view:REPORT"
    _main_columns = "name documents bytes characters words types"
    _rows = "domains"

    pattern: str
    domains: list[DomainStats]
