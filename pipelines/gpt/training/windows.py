"""Token ids on disk, the windows that they are cut into, and the batch of each step."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.cache import cached_folder
from tokenizer_training.store.fingerprints import fingerprint

IGNORE_INDEX = -100
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class TokenStream:
    """Documents joined by EOS."""

    ids: NDArray[Any]
    starts: Integers
    """Of the segments, which are the runs between gaps of held-out text."""


def encode_corpus(
    corpus: Corpus, tokenizer: HFTokenizer, progress: Progress = silent
) -> TokenStream:
    """Encoded the first time, and memory-mapped from the cache."""
    dtype = np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.uint32
    end = tokenizer.role_id("eos")

    def encode(folder: Path) -> None:
        starts: list[int] = []
        written, done, is_after_end = 0, 0, False
        with (folder / "ids").open("wb") as file:
            for batch in corpus.batches():
                texts = [chunk.text for chunk in batch]
                ids: list[int | None] = []
                if tokenizer.unprefixed:
                    rows = [one.ids for one in tokenizer.encode_chunks(batch, with_spans=False)]
                else:
                    rows = tokenizer.encode(texts)
                for chunk, encoded in zip(batch, rows, strict=True):
                    if not chunk.continues and not (chunk.starts_document and is_after_end):
                        starts.append(written + len(ids))
                        ids += [end] * chunk.starts_document
                    ids += encoded
                    ids += [end] * chunk.ends_document
                    is_after_end = chunk.ends_document
                file.write(np.array(ids, dtype).tobytes())
                written, done = written + len(ids), done + sum(len(t.encode()) for t in texts)
                progress(Step("Encoding", done, corpus.bytes))
        (folder / "starts").write_bytes(np.array(starts, np.int64).tobytes())

    folder = cached_folder(
        "tokens", fingerprint(tokenizer.fingerprint, corpus.selection_fingerprint), encode
    )
    is_empty = not (folder / "ids").stat().st_size
    ids = np.empty(0, dtype) if is_empty else np.asarray(np.memmap(folder / "ids", dtype, "r"))
    return TokenStream(ids, np.fromfile(folder / "starts", np.int64))


class Batch(NamedTuple):
    inputs: Integers
    targets: Integers
    """The inputs, one token later. IGNORED marks padding."""


class Windows:
    """None reaches from one segment into the next. A segment's last one backs up to be full."""

    def __init__(self, stream: TokenStream, length: int, stride: int) -> None:
        self._ids, self.length, self.stride = stream.ids, length, stride
        ends = np.append(stream.starts[1:], len(stream.ids))
        has_target = ends - stream.starts > 1
        self._starts, self._ends = stream.starts[has_target], ends[has_target]
        self._last_starts = np.maximum(self._starts, self._ends - 1 - length)
        counts = 1 - (self._starts - self._last_starts) // stride
        self._firsts = np.append(0, np.cumsum(counts))

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def take(self, numbers: Integers, shifts: Integers | int = 0) -> Batch:
        """Each window is moved by its shift, as far as its segment allows."""
        segments = np.searchsorted(self._firsts, numbers, side="right") - 1
        first, last, ends = (
            self._starts[segments],
            self._last_starts[segments],
            self._ends[segments],
        )
        starts = np.clip(
            first + (numbers - self._firsts[segments]) * self.stride + shifts, first, last
        )
        places = starts[:, None] + np.arange(self.length + 1)
        # Padding needs no attention mask: it comes last, and no token sees a later one.
        ids = self._ids[np.minimum(places, ends[:, None] - 1)].astype(np.int64)
        return Batch(ids[:, :-1], np.where(places < ends[:, None], ids, IGNORE_INDEX)[:, 1:])


class Batches:
    """A batch follows from the seed and its step alone, so a resumed run has nothing to replay."""

    def __init__(self, windows: Windows, batch_size: int, seed: int) -> None:
        self._windows, self._batch_size, self._seed = windows, batch_size, seed
        self._epoch, self._order, self._shift = -1, np.empty(0, np.int64), 0

    def __call__(self, step: int) -> Batch:
        drawn = np.empty((2, self._batch_size), np.int64)
        for row in range(self._batch_size):
            epoch, place = divmod(step * self._batch_size + row, len(self._windows))
            if epoch != self._epoch:
                self._begin(epoch)
            drawn[:, row] = self._order[place], self._shift
        return self._windows.take(*drawn)

    def _begin(self, epoch: int) -> None:
        """After the first epoch the cuts move, so that no window is learned by heart."""
        random, reach = np.random.default_rng([self._seed, epoch]), self._windows.stride // 2
        self._epoch, self._order = epoch, random.permutation(len(self._windows))
        self._shift = int(random.integers(-reach, reach + 1)) if epoch else 0
