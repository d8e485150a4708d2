"""Count a corpus's words in cached shards: with ffbpe, or by pre-tokenizing distinct fragments."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import regex
import xxhash
from numpy.typing import NDArray

from tokenizer_training.byte_alphabet import all_to_byte_level
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import explain_regex_errors
from tokenizer_training.processes import batch_by_size, map_in_threads
from tokenizer_training.progress import Progress
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import library_versions
from tokenizer_training.store.shards import Shard, cached_shards
from tokenizer_training.training import profiles
from tokenizer_training.training.algorithms.base import Algorithm
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.algorithms.word_counts import WordsByFrequency

# Each shard pre-tokenizes its own distinct fragments, so a few large ones are the least work.
_MIN_SHARD_BYTES, _MAX_SHARD_BYTES = 3_000_000, 24_000_000
_THREADED_SHARD_BYTES = 64_000_001  # The default sample is then counted without worker processes.
_THREAD_CHARACTERS = 4_000_000  # One thread adds up the batches' counts, so they are few.
_SEPARATOR = "\uffff"  # A text with a noncharacter is left to `tokenizers`.
_COUNTS_FILE = "counts.msgpack"
_BATCH_BYTES, _MAX_JOINED_BYTES = 1 << 20, 20_000
# These are the first two bytes of each block that has white space beyond ASCII. That takes in some
# punctuation, but a cut that is left out only makes a fragment longer.
_TWO_BYTE_SPACES, _THREE_BYTE_SPACES = [0xC285, 0xC2A0], [0xE19A, 0xE1A0, 0xE280, 0xE281, 0xE380]


def count_corpus(corpus: Corpus, algorithm: Algorithm, progress: Progress) -> Counter[str]:
    """Count the words that the algorithm finds in a corpus, with the repeats of a mix."""
    count, rules = partial(_count_passages, algorithm), pre_tokenization_key(algorithm)
    return count_in_shards(corpus, count, rules, progress, has_threads=_suits_ffbpe(algorithm))


def count_in_shards(
    corpus: Corpus,
    count: Callable[[Corpus], Counter[str]],
    rules: object,
    progress: Progress,
    *,
    has_threads: bool = False,
) -> Counter[str]:
    """Add up `count` over a corpus's shards, on all cores. The cache keeps them by `rules`."""
    halvings = math.ceil(math.log2(max(1, corpus.bytes / _MAX_SHARD_BYTES)))
    parts = 2 ** max(halvings, corpus.bytes > 2 * _MIN_SHARD_BYTES)
    shards, libraries = [], library_versions("tokenizers")
    for part in corpus.divided(1 + corpus.bytes // _THREADED_SHARD_BYTES if has_threads else parts):
        copies = None if part.copies is None else part.copies[part.selected].tobytes()
        key = fingerprint(rules, libraries, part.selection_fingerprint, copies)
        shards.append(Shard(key, part.bytes, partial(_save_counts, count, part)))
    words: Counter[str] = Counter()
    for entry in cached_shards("words", shards, "Counting words", progress):
        words.update(msgspec.msgpack.decode((entry.folder / _COUNTS_FILE).read_bytes()))
    return words


def count_pre_tokens(texts: Iterable[str], algorithm: Algorithm) -> Counter[str]:
    """Count the words that the algorithm's normalizer and pre-tokenizer make of the texts."""
    count = _count_with_ffbpe if _suits_ffbpe(algorithm) else _count_with_tokenizers
    return count(texts, algorithm)


def pre_tokenization_key(algorithm: Algorithm) -> str:
    """Return a string that is equal for algorithms that find the same words in any text."""
    steps = algorithm.normalizer(), algorithm.pre_tokenizer(for_training=True)
    return str([step and step.__getstate__() for step in steps])


def sort_by_frequency(words: Counter[str]) -> WordsByFrequency:
    """Sort words by falling count. Ties go by hash, so that cutting the list favours none."""
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, words)), np.uint64)
    order, items = np.lexsort([hashes, -np.fromiter(words.values(), np.int64)]), [*words.items()]
    return [items[place] for place in order.tolist()]


def _save_counts(count: Callable[[Corpus], Counter[str]], corpus: Corpus, folder: Path) -> None:
    (folder / _COUNTS_FILE).write_bytes(msgspec.msgpack.encode(dict(count(corpus))))


def _count_passages(algorithm: Algorithm, corpus: Corpus) -> Counter[str]:
    texts = (text for _, batch in corpus.passages(with_copies=True) for text in batch)
    return count_pre_tokens(texts, algorithm)


def _suits_ffbpe(algorithm: Algorithm) -> bool:
    """Return whether the words are the matches of one pattern of ours, which leaves no gaps."""
    rules = algorithm.profile_rules
    has_gaps = rules.pattern == profiles.BLOOM_PATTERN
    is_one_pattern = not has_gaps and (rules.merges_atoms or not rules.atoms)
    plain = BPE("lossless", algorithm.profile, has_marks=algorithm.has_marks)
    is_plain = pre_tokenization_key(algorithm) == pre_tokenization_key(plain)
    return is_one_pattern and is_plain and bool(find_spec("ffbpe"))


def _count_with_ffbpe(texts: Iterable[str], algorithm: Algorithm) -> Counter[str]:
    import ffbpe

    # GPT-2's pattern is built in, and four times as fast as ours that differs only at marks.
    own = ffbpe.PreTokenizer([_SEPARATOR], pat_str=algorithm.word_pattern)
    usual = own if algorithm.pattern else ffbpe.PreTokenizer([_SEPARATOR])
    unknown: list[str] = []

    def count_batch(batch: list[str]) -> Any:
        plain, marked = [], list[str]()
        for text in batch:
            if not profiles.has_rare_characters(text, profiles.MARKS):
                plain.append(text)
            else:
                (unknown if profiles.has_rare_characters(text) else marked).append(text)
        counter, with_marks = usual.word_counter(), own.word_counter()
        # Unlike add_batch, this starts no threads of its own, which would hang a forked process.
        counter.add_text(_SEPARATOR.join(plain))
        with_marks.add_text(_SEPARATOR.join(marked))
        counter.merge(with_marks)
        return counter

    total = usual.word_counter()
    for counter in map_in_threads(count_batch, batch_by_size(texts, len, _THREAD_CHARACTERS)):
        total.merge(counter)
    matches, rules = Counter(total.words()), algorithm.profile_rules
    long = [(w, matches.pop(w)) for w in [*matches] if len(w) > rules.max_word_characters]
    matches.update(_count_words(long, regex.compile(rules.capped_word).findall))
    words = Counter(dict(zip(all_to_byte_level(matches), matches.values(), strict=True)))
    words.update(_count_with_tokenizers(unknown, algorithm) if unknown else ())
    return words


def _count_with_tokenizers(texts: Iterable[str], algorithm: Algorithm) -> Counter[str]:
    normalizer, pre_tokenizer = algorithm.normalizer(), algorithm.pre_tokenizer(for_training=True)
    rules = algorithm.profile_rules

    def pre_tokenize(text: str) -> list[str]:
        normalized = normalizer.normalize_str(text) if normalizer else text
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(normalized)]

    # The user's own pattern may match across white space, and a normalizer may make more of it.
    needs_whole_texts = (
        algorithm.split_pattern or rules.is_published or (normalizer and rules.pattern)
    )
    counted = ((text, 1) for text in texts) if needs_whole_texts else _count_fragments(texts)
    with explain_regex_errors(f"The pattern {algorithm.split_pattern!r}"):
        return _count_words(counted, pre_tokenize)


def _count_words(
    texts: Iterable[tuple[str, int]], split: Callable[[str], list[str]]
) -> Counter[str]:
    words: Counter[str] = Counter()
    for text, count in texts:
        if count == 1:
            words.update(split(text))
        else:
            for word in split(text):
                words[word] = words.get(word, 0) + count
    return words


def _count_fragments(texts: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Yield texts with counts, which together have the same words as `texts`."""
    from pyarrow import compute

    batches = [_cut(batch) for batch in batch_by_size(map(str.encode, texts), len, _BATCH_BYTES)]
    counted = compute.value_counts(pa.chunked_array(batches, pa.string()))
    if not len(counted):
        return
    counted = counted.take(compute.sort_indices(counted.field("counts")))
    counts = np.frombuffer(counted.field("counts").buffers()[1], np.int64, len(counted))
    _, offsets, data = counted.field("values").buffers()
    starts, data = np.frombuffer(offsets, np.int32, len(counted) + 1), data.to_pybytes()
    # Fragments give the same words when joined where they could have been cut, and one long call
    # is cheaper than many short ones.
    is_joined = _can_cut(data)[starts[1:-1]] & (counts[1:] == counts[:-1])
    is_joined &= starts[1:-1] // _MAX_JOINED_BYTES == starts[:-2] // _MAX_JOINED_BYTES
    firsts = np.append(0, 1 + np.flatnonzero(~is_joined))
    bounds = pairwise([*starts[firsts].tolist(), int(starts[-1])])
    for (start, end), count in zip(bounds, counts[firsts].tolist(), strict=True):
        yield data[start:end].decode(), count


def _cut(texts: list[bytes]) -> pa.StringArray:
    is_cut = _can_cut(data := b"".join(texts))
    is_cut[np.cumsum([0, *map(len, texts)])] = True
    offsets = np.flatnonzero(is_cut).astype(np.int32)
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def _can_cut(text: bytes) -> NDArray[np.bool_]:
    """Mark each place where a space, tab or line end follows something other than white space."""
    codes, can_cut = np.frombuffer(text, np.uint8), np.zeros(len(text) + 1, bool)
    can_cut[1:-1] = ((codes[1:] == 32) | (codes[1:] == 9) | (codes[1:] == 10)) & (codes[:-1] > 32)
    leads = np.flatnonzero(codes >= 0xC2)
    prefixes = codes[leads].astype(np.uint16) << 8 | codes[leads + 1]
    can_cut[leads[np.isin(prefixes, _TWO_BYTE_SPACES)] + 2] = False
    can_cut[leads[np.isin(prefixes, _THREE_BYTE_SPACES)] + 3] = False
    return can_cut
