"""Encode a corpus into the cache, in shards that use all cores. This imports no torch."""

import pickle
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipelines.models.conversations import encode_conversation
from pipelines.models.cuts import cut_at_random
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.processes import count_cores
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.cache import CacheEntry, cached_entry, discard_entry
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.shards import Shard, cached_shards

_SHARD_BYTES, _CHARACTERS_PER_CORE = 8_000_000, 300_000
IDS_FILE, CHUNKS_FILE = "ids", "chunks"
CHUNK_DTYPE = np.dtype([("start", "<i8"), ("end", "<i8"), ("continues", "?"), ("segment", "<i8")])
"""Where a chunk's ids are, without EOS, and where the segment that it begins starts, or else -1."""


class TokenStream(NamedTuple):
    """A token stream holds the ids of all documents, joined by EOS.

    An EOS that ends a turn of a conversation is stored as the id after the vocabulary's last.
    """

    ids: NDArray[Any]
    starts: NDArray[np.int64]
    """Where each segment starts. A segment is a run of ids between gaps of held-out text."""


def encode_corpus(
    corpus: Corpus, tokenizer: HFTokenizer, progress: Progress = silent, cut_share: float = 0
) -> TokenStream:
    """Encode a corpus into the cache the first time, and memory-map its ids from there.

    No token spans a random `cut_share` of the spaces between words.
    """
    # The entry is held until its ids are mapped. After that, they outlive an eviction.
    entry, dtype = cached_ids(corpus, tokenizer, progress, cut_share)
    is_empty = not (file := entry.folder / IDS_FILE).stat().st_size
    ids = np.empty(0, dtype) if is_empty else np.asarray(np.memmap(file, dtype, "r"))
    starts = np.fromfile(entry.folder / CHUNKS_FILE, CHUNK_DTYPE)["segment"]
    return TokenStream(ids, starts[starts >= 0])


def cached_ids(
    corpus: Corpus, tokenizer: HFTokenizer, progress: Progress, cut_share: float = 0
) -> tuple[CacheEntry, np.dtype[Any]]:
    """Return the cache's entry with a corpus's stream and its chunks, and the type of its ids."""
    has_chats = corpus.has_conversations
    dtype = np.dtype(np.uint16 if tokenizer.vocab_size + has_chats <= 1 << 16 else np.uint32)
    rules = tokenizer.fingerprint_with_config if has_chats else tokenizer.fingerprint
    key = fingerprint(rules, corpus.selection_fingerprint, cut_share, CHUNK_DTYPE.names)

    def encode(folder: Path) -> None:
        encoder = _Encoder(tokenizer, cut_share, dtype)
        shards = [
            Shard(fingerprint(key, number), part.text.bytes, partial(encoder.write, part))
            for number, part in enumerate(_divide(corpus))
        ]
        entries = cached_shards("token-shards", shards, "Encoding", progress)
        progress(Step("Encoding", corpus.bytes, corpus.bytes))
        with (folder / IDS_FILE).open("wb") as ids, (folder / CHUNKS_FILE).open("wb") as file:
            for entry in entries:
                chunks = np.fromfile(entry.folder / CHUNKS_FILE, CHUNK_DTYPE)
                for name in ("start", "end", "segment"):
                    chunks[name][chunks[name] >= 0] += ids.tell() // dtype.itemsize
                file.write(chunks.tobytes())
                with (entry.folder / IDS_FILE).open("rb") as part:
                    shutil.copyfileobj(part, ids)
        for entry in entries:  # They were kept only so that an interrupted encoding could go on.
            discard_entry(entry)

    return cached_entry("tokens", key, encode), dtype


class _Part(NamedTuple):
    text: Corpus
    continues: bool
    """Whether it goes on with the text of the part before it."""
    is_after_eos: bool


def _divide(corpus: Corpus) -> Iterator[_Part]:
    """Cut only between chunks, so that the ids are those of the corpus in one piece."""
    rows, continues = np.flatnonzero(corpus.selected), corpus.continues_previous
    ends, start = np.cumsum(corpus.index["size"][rows], dtype=np.int64), 0
    while start < len(rows):
        done = ends[start - 1] if start else 0
        end, latest = np.searchsorted(ends, [done + _SHARD_BYTES, done + 2 * _SHARD_BYTES]) + 1
        end += int(np.append(continues[end:latest], False).argmin())
        if end < len(rows) and continues[end]:  # In a very long run, only the text shows where.
            chunks = corpus.between(rows[start], len(corpus.index)).chunks()
            sizes = accumulate(len(chunk.text.encode()) for chunk in chunks)
            end = np.searchsorted(ends, done + next(n for n in sizes if n >= _SHARD_BYTES)) + 1
        text = corpus.between(rows[start], rows[min(end, len(rows)) - 1] + 1)
        is_after_eos = bool(start and corpus.index["is_last"][rows[start - 1]])
        yield _Part(text, bool(continues[start]), is_after_eos)
        start = end


@dataclass(frozen=True)
class _Encoder:
    tokenizer: HFTokenizer
    cut_share: float
    dtype: np.dtype[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """Loading a tokenizer takes longer than encoding a shard, so a worker does it once."""
        return _load_encoder, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.tokenizer, self.cut_share, self.dtype))

    def write(self, part: _Part, folder: Path) -> None:
        """Write a part's ids and its chunks into a folder."""
        eos = np.array([self.tokenizer.role_id("eos")], self.dtype)
        places, size, is_after_eos = list[tuple[int, int, bool, int]](), 0, part.is_after_eos
        with (folder / IDS_FILE).open("wb") as file:
            # `tokenizers` gives each core whole chunks, so a batch needs several for each.
            for chunks in part.text.batches(_CHARACTERS_PER_CORE * count_cores()):
                for chunk, ids in zip(chunks, self._encode(chunks), strict=True):
                    continues, segment = chunk.continues if places else part.continues, -1
                    if not continues and not (chunk.starts_document and is_after_eos):
                        file.write(eos.data if chunk.starts_document else b"")
                        segment, size = size, size + chunk.starts_document
                    places.append((size, size + len(ids), continues, segment))
                    file.write(ids.astype(self.dtype).data)
                    file.write(eos.data if chunk.ends_document else b"")
                    size, is_after_eos = size + len(ids) + chunk.ends_document, chunk.ends_document
        (folder / CHUNKS_FILE).write_bytes(np.array(places, CHUNK_DTYPE).tobytes())

    def _encode(self, chunks: list[Chunk]) -> list[NDArray[Any]]:
        tokenizer = self.tokenizer
        if self.cut_share:
            pieces = [cut_at_random(chunk, self.cut_share) for chunk in chunks]
            encoded = iter(tokenizer.chunk_ids([*chain(*pieces)]))
            rows = [np.concatenate([*islice(encoded, len(each))]) for each in pieces]
        else:
            rows = tokenizer.chunk_ids(chunks)
        for index, chunk in enumerate(chunks):
            if chat := encode_conversation(tokenizer, chunk):
                # The EOS before a document becomes its BOS.
                ids = np.array(chat.ids[chat.ids[:1] == tokenizer.added_around_text[0] :])
                rows[index] = np.where(ids == tokenizer.role_id("eos"), tokenizer.vocab_size, ids)
        return rows


@lru_cache(maxsize=1)
def _load_encoder(pickled: bytes) -> _Encoder:
    return _Encoder(*pickle.loads(pickled))
