"""Find text that repeats other text, by hashes of its passages, lines and spans."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.corpus.passages import span_hashes, window_hashes
from tokenizer_training.processes import map_in_threads
from tokenizer_training.store.cache import cached_entry
from tokenizer_training.store.fingerprints import fingerprint

_SPAN_BYTES = 48
# One span in this many is hashed. Short passages need more of theirs to be told apart.
_SPARSE, _DENSE, _MAX_SHORT_BYTES = 32, 8, 1000
_TEXT_ID_MASK = np.uint64((1 << 20) - 1)
_MIN_LINE_BYTES = 20  # A shorter line can recur by chance.
# These are the shares of its spans that make a short document a copy, and a passage an excerpt.
_COPY_SHARE, _EXCERPT_SHARE = 0.8, 0.1
_MIN_KNOWN_SPANS = 10
# A span that many passages have may be boilerplate, such as a signature, so it is weaker evidence.
# Each rule is a share of spans to find, among those that at most this share of the passages have.
_NEAR_DUPLICATE_RULES = (0.4, 0.1), (0.6, 0.5), (0.8, 1.0)
_MIN_BOILERPLATE_PASSAGES = 10
# A short record, such as a line of a log, has too few long spans, so it also gets shorter ones.
_MAX_RECORD_BYTES, _RECORD_SPAN_BYTES, _RECORD_ONE_IN = 250, 24, 2
_RECORD_SHARE, _RECORD_PASSAGE_SHARE, _MIN_RECORD_SPANS = 0.4, 0.1, 6
_MAX_SAMPLE_BYTES = 8_000_000
_WORDS, _DIGIT = re.compile(r"[^\0-\x7f]|\S\S "), re.compile("[0-9]")
_SEQUENCE = re.compile(
    r"[A-Zacgtun*.\n -]++|[a-z*]++\n?"  # Residues, which may be masked, aligned or spaced.
    # SMILES or SELFIES. Without a carbon or a bracket, it could be a row of numbers.
    r"|(?=[^Cc[]*+[Cc[])(?:Cl|Br|[BCNOPSFIbcnops\d%()=#$:/\\.*>~+\s-]|\[[\w@+=#:/\\*-]++\])++"
    r"|(?:InChI=\S++\s*+)++"
)
_Spans = tuple[NDArray[np.uint64], NDArray[np.intp]]


@dataclass(frozen=True, eq=False)
class TextHashes:
    """Hashes that recognise a text, even edited or in another format. They hold none of it."""

    passages: NDArray[np.uint64]
    anchors: NDArray[np.uint32]
    """Hashes of spans, which still match after an edit has moved the cuts between passages."""
    lines: NDArray[np.uint64]
    """Hashes of lines, which match in other documents, or when the text is read as lines."""

    @classmethod
    def of(cls, corpus: Corpus) -> "TextHashes":
        """Hash the selected passages."""
        anchors, lines = [cls.empty().anchors], [cls.empty().lines]
        is_from_long_document = corpus.is_from_long_document
        for rows, texts in corpus.passages():
            anchors.append(_anchors(_unwrap(texts), is_from_long_document[rows])[0])
            lines.append(_line_hashes(texts)[0])
        return cls(_distinct([corpus.passage_hashes]), _distinct(anchors), _distinct(lines))

    @classmethod
    def empty(cls) -> "TextHashes":
        """Return hashes that recognise nothing."""
        return cls(np.empty(0, np.uint64), np.empty(0, np.uint32), np.empty(0, np.uint64))

    def union(self, other: "TextHashes") -> "TextHashes":
        """Return the hashes of both texts."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return TextHashes(*map(_distinct, pairs))

    def find_in(
        self, corpus: Corpus, cleared: Mask | None = None, *, only_words: bool = False
    ) -> Mask:
        """Return a mask of the passages that repeat this text. A `cleared` one must be exact."""
        found = np.isin(corpus.index["hash"], self.passages)
        is_from_long_document = corpus.is_from_long_document
        undecided = corpus.where(~(found if cleared is None else found | cleared))
        for rows, texts in undecided.passages():
            hashes, sizes, text_ids = _line_hashes(texts)
            known_bytes = np.bincount(text_ids, sizes * _isin_sorted(hashes, self.lines), len(rows))
            found[rows] = known_bytes > np.bincount(text_ids, sizes, len(rows)) / 2
            others = ["" if known else text for text, known in zip(texts, found[rows], strict=True)]
            # A stored index may have its spans with their line breaks, or without.
            for variant in (_unwrap(others), others):
                found[rows] |= self._find_spans(variant, is_from_long_document[rows], only_words)
        return found

    def _find_spans(self, texts: Sequence[str], is_long: Mask, only_words: bool) -> Mask:
        anchors, text_ids = _anchors(texts, is_long, _has_words if only_words else _is_not_sequence)
        is_known = _isin_sorted(anchors, self.anchors)
        shares = np.where(is_long, _EXCERPT_SHARE, _COPY_SHARE)
        found = _has_share(is_known, text_ids, len(texts), shares, 2)
        # A sentence has too few spans to be judged alone. Among copies, it needs a new one to stay.
        is_short = ~is_long[text_ids]
        if is_known[is_short].sum() > max(_MIN_KNOWN_SPANS, is_short.sum() / 2):
            found |= ~is_long & (np.bincount(text_ids, ~is_known, len(texts)) == 0)
        return found


def find_near_duplicates(held_out: Corpus, train: Corpus, *, only_words: bool = False) -> Mask:
    """Return a mask of the held-out passages that nearly repeat training text. It is cached.

    `only_words` gives the narrower check with which some stored checkpoints were begun.
    """
    if not len(held_out):
        return np.zeros_like(held_out.selected)

    def build(folder: Path) -> None:
        if only_words:
            rows = _repeated_passages(held_out, train, False, _has_words)
        else:
            rows = _near_duplicate_rows(held_out, train, only_earlier=False)
        np.save(folder / "rows.npy", rows)

    key = fingerprint(held_out.selection_fingerprint, train.selection_fingerprint, only_words)
    entry, mask = cached_entry("near-duplicates", key, build), np.zeros_like(held_out.selected)
    mask[np.load(entry.folder / "rows.npy")] = True
    return mask


def near_duplicate_share(corpus: Corpus) -> float:
    """Return the share of the bytes that nearly or exactly repeat earlier text, from a sample."""
    sample, repeats = corpus.sample(_MAX_SAMPLE_BYTES, 0), np.ones_like(corpus.selected)
    repeats[np.unique(corpus.index["hash"], return_index=True)[1]] = False
    repeats[_near_duplicate_rows(sample, corpus, only_earlier=True)] = True
    return sample.where(repeats).bytes / sample.bytes


def _near_duplicate_rows(query: Corpus, other: Corpus, *, only_earlier: bool) -> NDArray[np.intp]:
    passages = _repeated_passages(query, other, only_earlier, _is_not_sequence)
    return _distinct([passages, _repeated_records(query, other, only_earlier)])


def _repeated_passages(
    query: Corpus, other: Corpus, only_earlier: bool, is_compared: Callable[[str], bool]
) -> NDArray[np.intp]:
    sizes, repeated = query.index["size"][query.selected], [np.empty(0, np.intp)]
    one_in = _DENSE if np.median(sizes) < _MAX_SHORT_BYTES else _SPARSE
    least = max(2, _SPAN_BYTES / one_in)
    for spans in _look_up_spans(query, other, only_earlier, is_compared, _SPAN_BYTES, one_in):
        for span_share, passage_share in _NEAR_DUPLICATE_RULES:
            is_rare = spans.counts <= max(_MIN_BOILERPLATE_PASSAGES, passage_share * len(other))
            is_found, text_ids = spans.is_found[is_rare], spans.text_ids[is_rare]
            has_share = _has_share(is_found, text_ids, len(spans.rows), span_share, least)
            repeated.append(spans.rows[has_share])
    return _distinct(repeated)


def _repeated_records(query: Corpus, other: Corpus, only_earlier: bool) -> NDArray[np.intp]:
    query = query.where(query.index["size"] <= _MAX_RECORD_BYTES)
    other = other.where(other.index["size"] <= 2 * _MAX_RECORD_BYTES)
    max_count = max(_MIN_BOILERPLATE_PASSAGES, _RECORD_PASSAGE_SHARE * len(other))
    repeated = [np.empty(0, np.intp)]
    for spans in _look_up_spans(
        query, other, only_earlier, _is_record, _RECORD_SPAN_BYTES, _RECORD_ONE_IN
    ):
        # A new record of a template has its spans from many others, and a copy from one.
        is_rare = spans.is_found & (spans.counts <= max_count)
        pairs = spans.text_ids[is_rare] << 32 | spans.first_rows[is_rare]
        pairs, shared = np.unique(pairs, return_counts=True)
        least = np.maximum(_RECORD_SHARE * np.bincount(spans.text_ids), _MIN_RECORD_SPANS)
        text_ids = pairs >> 32
        repeated.append(spans.rows[text_ids[shared >= least[text_ids]]])
    return _distinct(repeated)


class _FoundSpans(NamedTuple):
    """The matches of some passages. Each field after `rows` has an entry for every span."""

    rows: NDArray[np.intp]
    text_ids: NDArray[np.intp]
    """The place in `rows` of the passage that the span is from."""
    is_found: Mask
    counts: NDArray[np.uint32]
    """How many of the other passages have it."""
    first_rows: NDArray[np.uint32]


def _look_up_spans(
    query: Corpus,
    other: Corpus,
    only_earlier: bool,
    is_compared: Callable[[str], bool],
    span_bytes: int,
    one_in: int,
) -> Iterator[_FoundSpans]:
    """Look for the spans of `query` in `other`, which is streamed and can be of any size."""

    def hash_batch(batch: tuple[NDArray[np.intp], list[str]]) -> _Spans:
        rows, texts = batch
        compared = [text if is_compared(text) else "" for text in texts]
        hashes, text_ids = _spans(_unwrap(compared), one_in, span_bytes)
        return hashes, rows[text_ids]

    def hash_spans(text: Corpus) -> Iterator[_Spans]:
        return map_in_threads(hash_batch, text.passages())

    # The query is hashed again below, since keeping each span's row would take most of the memory.
    if not len(query) or not len(spans := _distinct(hashes for hashes, _ in hash_spans(query))):
        return
    passage_counts = np.zeros(len(spans), np.uint32)
    first_rows = np.full(len(spans), len(other.index), np.uint32)
    for hashes, rows in hash_spans(other):
        places = np.searchsorted(spans, hashes).clip(max=len(spans) - 1)
        is_shared = spans[places] == hashes
        np.add.at(passage_counts, places[is_shared], np.uint32(1))
        np.minimum.at(first_rows, places[is_shared], rows[is_shared].astype(np.uint32))
    for hashes, rows in hash_spans(query):
        counts = passage_counts[places := np.searchsorted(spans, hashes)]
        is_found = first_rows[places] < rows if only_earlier else counts > 0
        distinct_rows, text_ids = np.unique(rows, return_inverse=True)
        yield _FoundSpans(distinct_rows, text_ids, is_found, counts, first_rows[places])


def _has_words(text: str) -> bool:
    return bool(_WORDS.search(text))


def _is_not_sequence(text: str) -> bool:
    """Rule out molecules and sequences, since related ones share spans without being copies."""
    return _has_words(text) or not _SEQUENCE.fullmatch(text)


def _is_record(text: str) -> bool:
    """Rule out sequences, sentences and code, which share short spans without being copies."""
    if _has_words(text):
        return bool(_DIGIT.search(text)) and "\n" not in text.strip()
    return not _SEQUENCE.fullmatch(text)


def _has_share(
    is_found: Mask, text_ids: NDArray[Any], count: int, share: float | NDArray[Any], least: float
) -> Mask:
    """Return which of `count` texts have this share of their spans found, and `least` or more."""
    found, total = np.bincount(text_ids, is_found, count), np.bincount(text_ids, minlength=count)
    return np.asarray(found >= np.maximum(share * total, least))


def _unwrap(texts: Sequence[str]) -> list[str]:
    return [text.replace("\n", " ") for text in texts]


def _anchors(
    texts: Sequence[str], is_long: Mask, is_compared: Callable[[str], bool] = _is_not_sequence
) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """Return the span hashes that folders store. A genome has them, and a molecule has none."""
    pairs = zip(texts, is_long.tolist(), strict=True)
    kept = [text if long or is_compared(text) else "" for text, long in pairs]
    hashes, text_ids = _spans(kept, _SPARSE)
    return (hashes >> np.uint64(32)).astype(np.uint32), text_ids


def _spans(texts: Sequence[str], one_in: int, span_bytes: int = _SPAN_BYTES) -> _Spans:
    """Hash a sample of each text's distinct spans, and return the sorted hashes with their texts.

    A span's content decides whether it is sampled, so copies agree wherever they were cut.
    """
    encoded = [text.encode() for text in texts]
    data, ends = b"".join(encoded) + bytes(8), np.cumsum([*map(len, encoded)])
    windows = window_hashes(data, len(data) - 8)
    starts = np.flatnonzero(windows < np.uint64(2**64 // one_in))
    text_ids = np.searchsorted(ends, starts, side="right")
    fits = starts + span_bytes <= ends[text_ids]
    hashes = span_hashes(windows, starts[fits], span_bytes)
    # With the text's index in a hash's low bits, one sort drops the repeats within each text.
    pairs = _distinct([hashes & ~_TEXT_ID_MASK | text_ids[fits].astype(np.uint64)])
    return pairs & ~_TEXT_ID_MASK, (pairs & _TEXT_ID_MASK).astype(np.intp)


def _line_hashes(
    texts: Sequence[str],
) -> tuple[NDArray[np.uint64], NDArray[np.int64], NDArray[np.int64]]:
    """Return the hash, the size and the index in `texts` of each line that is long enough."""
    lines = [
        (xxhash.xxh3_64_intdigest(line), len(line), text_id)
        for text_id, text in enumerate(texts)
        for line in map(bytes.strip, text.encode().split(b"\n"))
        if len(line) >= _MIN_LINE_BYTES
    ]
    table = np.array(lines, np.uint64).reshape(-1, 3)
    return table[:, 0], table[:, 1].astype(np.int64), table[:, 2].astype(np.int64)


def _distinct(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Return the sorted, distinct values. On random hashes, `np.unique` is many times slower."""
    (values := np.concatenate([*arrays])).sort()
    return np.delete(values, np.flatnonzero(values[1:] == values[:-1]))


def _isin_sorted(values: NDArray[Any], ordered: NDArray[Any]) -> Mask:
    """Do what `np.isin` does, without sorting `ordered` again for each batch."""
    return np.searchsorted(ordered, values) < np.searchsorted(ordered, values, side="right")
