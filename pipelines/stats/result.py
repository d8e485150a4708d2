"""Corpora, described and split."""

from dataclasses import dataclass

from tokenizer_training.analysis.heaps import Heaps


@dataclass(frozen=True, kw_only=True)
class WordCount:
    word: str
    count: int


@dataclass(frozen=True, kw_only=True)
class DomainStats:
    name: str
    documents: int
    bytes: int
    characters: int
    bytes_per_character: float
    scripts: dict[str, float]
    """Shares of the characters that belong to a script."""
    words: int
    types: int
    duplicates: int
    """Documents that repeat an earlier one exactly."""
    empty_records: int
    bad_records: int
    commonest_words: list[WordCount]
    heaps: Heaps
    zipf: list[tuple[int, int]]
    """Ranks, evenly spaced on a log scale, with their counts."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class StatsResult:
    pattern: str
    domains: list[DomainStats]
