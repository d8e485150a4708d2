"""Recognise training text by what `provenance.json` records, once its full hashes are lost."""

from dataclasses import dataclass
from typing import Annotated, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.corpus.overlap import TextHashes
from tokenizer_training.corpus.split import split_corpus

_Hashes = NDArray[np.uint64]
# A filter takes up to 25 kB, and mistakes one hash in 300 for its own.
_MAX_HASHES, _BITS_PER_HASH, _PROBES = 16_384, 12, 8
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# New text shares a few hashes too, by chance and as boilerplate.
_CHANCE_MATCHES, _NEW_SHARE, _KNOWN_SHARE = 2, 0.02, 0.2
_MIN_TESTED_HASHES, _TESTED_BYTES = 16, 200_000
# Fewer documents could be excerpts of a long one, whose splits follow other hashes.
_MIN_DOCUMENTS = 24


@dataclass(frozen=True)
class TrainingCorpus:
    """The fingerprint of a corpus that was trained on, and the share of it that was held out."""

    fingerprint: str
    holdout: float
    has_separate_validation: bool = False
    """If so, the passages of the validation split were trained on."""
    has_hashes: bool = True
    """False only in older indexes, which list a `TrainingSketch`'s corpora among their own."""


@dataclass(frozen=True)
class BloomFilter:
    """A Bloom filter of one hash in `one_in`. A hash's own value decides whether it is sampled."""

    one_in: Annotated[int, msgspec.Meta(ge=1, lt=2**32)]
    bits: Annotated[bytes, msgspec.Meta(min_length=1)]

    @classmethod
    def of(cls, hashes: _Hashes) -> Self:
        """Return a filter of as many of the hashes as fit."""
        one_in = len(hashes) // _MAX_HASHES + 1
        sampled = hashes[_is_sampled(hashes, one_in)]
        bits = np.zeros(8 * (len(sampled) * _BITS_PER_HASH // 8 + 64), bool)
        bits[_probes(sampled, len(bits))] = True
        return cls(one_in, np.packbits(bits).tobytes())

    def look_up(self, hashes: _Hashes) -> tuple[Mask, Mask]:
        """Return which hashes are of those that it samples, and which of those it holds."""
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8))
        is_held = (is_sampled := _is_sampled(hashes, self.one_in)).copy()
        is_held[is_sampled] = bits[_probes(hashes[is_sampled], len(bits))].all(axis=0)
        return is_sampled, is_held


@dataclass(frozen=True)
class TrainingSketch:
    """What a pushed folder knows of its training text. Older folders have no filters."""

    corpora: tuple[TrainingCorpus, ...]
    trained: BloomFilter | None = None
    held_out: BloomFilter | None = None
    """The passages that are fit to measure on."""

    @classmethod
    def of(
        cls, corpora: tuple[TrainingCorpus, ...], trained: TextHashes, held_out: _Hashes
    ) -> Self:
        """Sketch the hashes of a contamination index."""
        unseen = held_out[~np.isin(held_out, trained.passages)]
        return cls(corpora, BloomFilter.of(trained.flattened()), BloomFilter.of(unseen))

    @property
    def holdout(self) -> float:
        """The share that was held out of all its corpora."""
        return min((corpus.holdout for corpus in self.corpora), default=0)

    def trained_passages(self, source: Corpus) -> Mask:
        """Return a mask of what was trained on, if the source is an unchanged training corpus."""
        if (holdout := self._holdout_if_unchanged(source)) is None:
            return np.zeros_like(source.selected)
        is_trained = ~self._is_held_out(source, holdout)
        if self.held_out:
            is_sampled, is_unseen = self.held_out.look_up(source.index["hash"])
            is_trained |= is_sampled & ~is_unseen
        return is_trained

    def doubtful_passages(self, source: Corpus) -> Mask:
        """Return a mask of the passages of any other source that may have been trained on."""
        source = Corpus(source.stored, source.index, np.ones_like(source.selected))
        if self._holdout_if_unchanged(source) is not None:
            return ~source.selected
        is_held_out = self._is_held_out(source, self.holdout)
        if self.trained and self.held_out:
            is_sampled, is_unseen = self.held_out.look_up(source.index["hash"])
            if _is_known(is_unseen[is_sampled & is_held_out]):
                return ~(is_unseen & is_held_out)
            sample = source.sample(_TESTED_BYTES * self.trained.one_in, 0)
            is_sampled, is_trained = self.trained.look_up(TextHashes.of(sample).flattened())
            if _is_known(matches := is_trained[is_sampled]):
                return source.selected
            is_decided = self.trained.one_in == 1 or len(matches) >= _MIN_TESTED_HASHES
            if is_decided and matches.sum() <= _CHANCE_MATCHES + _NEW_SHARE * len(matches):
                return ~source.selected
        # A short document is in the same split in any corpus. A long one may be cut elsewhere.
        is_split_by_content = source.index["split_key"] == source.index["hash"] >> np.uint64(32)
        is_stable = is_split_by_content & ~source.is_from_long_document
        return np.asarray(~(is_held_out & is_stable & (source.documents >= _MIN_DOCUMENTS)))

    def _holdout_if_unchanged(self, source: Corpus) -> float | None:
        fingerprint = source.sources[0].fingerprint
        return min((c.holdout for c in self.corpora if c.fingerprint == fingerprint), default=None)

    def _is_held_out(self, source: Corpus, holdout: float) -> Mask:
        splits = split_corpus(source, holdout)
        if any(corpus.has_separate_validation for corpus in self.corpora):
            return splits.test.selected
        return splits.test.selected | splits.validation.selected


def _is_known(matches: Mask) -> bool:
    return bool(matches.sum() > _KNOWN_SHARE * len(matches))


def _mix(hashes: _Hashes) -> _Hashes:
    return (hashes ^ (hashes >> np.uint64(29))) * _MULTIPLIER


def _is_sampled(hashes: _Hashes, one_in: int) -> Mask:
    return _mix(hashes) <= np.uint64((2**64 - 1) // one_in)


def _probes(hashes: _Hashes, bits: int) -> _Hashes:
    seeds = np.arange(1, _PROBES + 1, dtype=np.uint64)[:, None] * _MULTIPLIER
    return (_mix(_mix(hashes + seeds)) >> np.uint64(32)) % np.uint64(bits)
