"""Encode a corpus, cut its ids into windows, and draw the batch of each step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipelines.models.boundaries import IGNORE_INDEX, Boundaries
from pipelines.models.conversations import encode_conversation
from pipelines.models.cuts import CUT_SHARE, cut_at_random
from pipelines.training.plan import ContinuedPlan, Plan
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.editing.patterns import has_phrases
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.processes import batch_by_size, count_cores
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.cache import cached_entry, discard_entry
from tokenizer_training.store.fingerprints import fingerprint

_SHARD_CHARACTERS, _CHARACTERS_PER_CORE = 8_000_000, 300_000
Integers = NDArray[np.int64]


class TokenStream(NamedTuple):
    """A token stream holds the ids of all documents, joined by EOS.

    An EOS that ends a turn of a conversation is stored as the id after the vocabulary's last.
    """

    ids: NDArray[Any]
    starts: Integers
    """Where each segment starts. A segment is a run of ids between gaps of held-out text."""


class Batch(NamedTuple):
    """The targets of a batch are its inputs one token later, with IGNORE_INDEX for padding."""

    inputs: Integers
    targets: Integers


def with_boundaries(batch: Batch, tokenizer: HFTokenizer, boundaries: Boundaries) -> Batch:
    """Give a model its own boundaries, where the tokenizer's EOS joins the documents of a batch.

    As a target, that token ends one document. As an input, it starts the next.
    """
    eos_id = tokenizer.role_id("eos")
    inputs, targets = (np.where(ids == tokenizer.vocab_size, eos_id or 0, ids) for ids in batch)
    inputs[batch.inputs == eos_id] = boundaries.start_id
    if boundaries.end_id is not None:
        targets[batch.targets == eos_id] = boundaries.end_id
    if boundaries.starts_windows:  # Only a document's first token is learned as following BOS.
        targets[batch.inputs[:, 0] != eos_id, 0] = IGNORE_INDEX
        inputs[:, 0] = boundaries.start_id
    return Batch(inputs, targets)


def encode_corpus(
    corpus: Corpus, tokenizer: HFTokenizer, progress: Progress = silent, cut_share: float = 0
) -> TokenStream:
    """Encode a corpus into the cache the first time, and memory-map its ids from there.

    No token spans a random `cut_share` of the spaces between words.
    """
    has_chats = corpus.has_conversations
    dtype = np.uint16 if tokenizer.vocab_size + has_chats <= 1 << 16 else np.uint32
    rules = tokenizer.fingerprint_with_config if has_chats else tokenizer.fingerprint
    key = fingerprint(rules, corpus.selection_fingerprint, *filter(None, [cut_share]))

    def encode(folder: Path) -> None:
        shards, done_bytes, is_after_eos = [], 0, False
        with (folder / "ids").open("wb") as ids, (folder / "starts").open("wb") as starts:
            for number, chunks in enumerate(corpus.batches(_SHARD_CHARACTERS)):
                build = partial(_encode_shard, chunks, tokenizer, cut_share, is_after_eos, dtype)
                shard = cached_entry("token-shards", fingerprint(key, number), build)
                shards.append(shard)
                written = ids.tell() // np.dtype(dtype).itemsize
                starts.write((written + np.fromfile(shard.folder / "starts", np.int64)).tobytes())
                ids.write((shard.folder / "ids").read_bytes())
                is_after_eos = chunks[-1].ends_document
                done_bytes += sum(len(chunk.text.encode()) for chunk in chunks)
                progress(Step("Encoding", done_bytes, corpus.bytes))
        for shard in shards:  # They were kept only so that an interrupted encoding could go on.
            discard_entry(shard)

    # The entry is held until its ids are mapped. After that, they outlive an eviction.
    folder = (entry := cached_entry("tokens", key, encode)).folder
    is_empty = not (folder / "ids").stat().st_size
    ids = np.empty(0, dtype) if is_empty else np.asarray(np.memmap(folder / "ids", dtype, "r"))
    return TokenStream(ids, np.fromfile(entry.folder / "starts", np.int64))


def _encode_shard(
    shard: list[Chunk],
    tokenizer: HFTokenizer,
    cut_share: float,
    is_after_eos: bool,
    dtype: Any,
    folder: Path,
) -> None:
    eos, starts = np.array([tokenizer.role_id("eos")], dtype), list[int]()
    # `tokenizers` gives each core whole chunks, so a batch needs several for each.
    batches = batch_by_size(shard, lambda c: len(c.text) + 20, _CHARACTERS_PER_CORE * count_cores())
    with (folder / "ids").open("wb") as file:
        for chunks in batches:
            for chunk, ids in zip(chunks, _encode(chunks, tokenizer, cut_share), strict=True):
                if not chunk.continues and not (chunk.starts_document and is_after_eos):
                    starts.append(file.tell() // eos.itemsize)
                    file.write(eos.data if chunk.starts_document else b"")
                file.write(ids.astype(dtype).data)
                file.write(eos.data if chunk.ends_document else b"")
                is_after_eos = chunk.ends_document
    (folder / "starts").write_bytes(np.array(starts, np.int64).tobytes())


def _encode(chunks: list[Chunk], tokenizer: HFTokenizer, cut_share: float) -> list[NDArray[Any]]:
    if cut_share:
        pieces = [cut_at_random(chunk, cut_share) for chunk in chunks]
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


class Windows:
    """A stream's training windows. None crosses from one segment into the next.

    The last window of a segment overlaps the one before it, so that it is full. With `eos_id`, a
    document that a window cuts short begins the next one.
    """

    def __init__(
        self, stream: TokenStream, length: int, stride: int, eos_id: int | None = None
    ) -> None:
        self._ids, self.length, self.stride = stream.ids, length, stride
        starts, ends = stream.starts, np.append(stream.starts[1:], len(stream.ids))
        if eos_id is not None and len(starts):
            marks = np.flatnonzero(stream.ids == eos_id)
            segments = zip(starts.tolist(), ends.tolist(), strict=True)
            pieces = [*chain(*(_at_documents(*each, marks, length) for each in segments))]
            starts, ends = np.array(pieces, np.int64).T
        has_target = ends - starts > 1
        self._starts, self._ends = starts[has_target], ends[has_target]
        self._last_starts = np.maximum(self._starts, self._ends - 1 - length)
        counts = 1 + (self._last_starts - self._starts + stride - 1) // stride
        self._first_windows = np.append(0, np.cumsum(counts))

    def __len__(self) -> int:
        return int(self._first_windows[-1])

    @property
    def tokens(self) -> int:
        """The number of tokens in the stream."""
        return len(self._ids)

    @property
    def mean_targets(self) -> float:
        """The mean targets of a window. One in a short segment has fewer than its length."""
        per_window = np.minimum(self._ends - self._starts - 1, self.length)
        return float(per_window @ np.diff(self._first_windows) / len(self))

    def take(self, indices: Integers, shifts: Integers | int = 0) -> Batch:
        """Return those windows as a batch, each moved by its shift as far as its segment allows."""
        segments = np.searchsorted(self._first_windows, indices, side="right") - 1
        first, ends = self._starts[segments], self._ends[segments, None]
        starts = first + (indices - self._first_windows[segments]) * self.stride + shifts
        starts = np.clip(starts, first, self._last_starts[segments])
        positions = starts[:, None] + np.arange(self.length + 1)
        # Padding needs no attention mask, since it comes last and no token sees a later one.
        ids = self._ids[np.minimum(positions, ends - 1)].astype(np.int64)
        return Batch(ids[:, :-1], np.where(positions < ends, ids, IGNORE_INDEX)[:, 1:])


def _at_documents(start: int, end: int, marks: Integers, length: int) -> Iterator[tuple[int, int]]:
    """Divide a segment at the EOS tokens in `marks`, into single windows and long documents."""
    while (reach := start + length + 1) < end:
        beyond = int(np.searchsorted(marks, reach))
        if beyond and marks[beyond - 1] > start:
            yield start, reach
            start = int(marks[beyond - 1])
        elif beyond < len(marks) and marks[beyond] < end:
            yield start, int(marks[beyond]) + 1
            start = int(marks[beyond])
        else:
            break
    yield start, end


class BatchSampler:
    """A batch depends only on the seed and its step, so a resumed run has nothing to replay."""

    def __init__(self, windows: Windows, batch_size: int, seed: int) -> None:
        self._windows, self._batch_size, self._seed = windows, batch_size, seed
        self._epoch, self._order, self._shift = -1, np.empty(0, np.int64), 0

    def __call__(self, step: int) -> Batch:
        return self.draw(step * self._batch_size, (step + 1) * self._batch_size)

    def draw(self, start: int, end: int) -> Batch:
        """Return the windows from `start` to before `end`, in the order that training takes."""
        indices, shifts = np.empty((2, end - start), np.int64)
        for row in range(end - start):
            epoch, position = divmod(start + row, len(self._windows))
            if epoch != self._epoch:
                self._start_epoch(epoch)
            indices[row], shifts[row] = self._order[position], self._shift
        return self._windows.take(indices, shifts)

    def _start_epoch(self, epoch: int) -> None:
        """After the first epoch the windows shift, so that none is memorized."""
        random, max_shift = np.random.default_rng([self._seed, epoch]), self._windows.stride // 2
        self._epoch, self._order = epoch, random.permutation(len(self._windows))
        self._shift = int(random.integers(-max_shift, max_shift + 1)) if epoch else 0


@dataclass(frozen=True)
class MixedWindows:
    """The windows of each corpus of a mix.

    Each corpus goes through epochs of its own, so none of it is repeated until all has been seen.
    """

    windows: Sequence[Windows]
    window_bytes: NDArray[np.float64]
    """For each corpus, the mean bytes of text that one of its windows predicts."""
    shares: Sequence[float]

    @property
    def tokens(self) -> int:
        """The number of tokens in all the corpora."""
        return sum(source.tokens for source in self.windows)

    @property
    def windows_per_byte(self) -> NDArray[np.float64]:
        """How many windows each corpus supplies for each byte of the mix."""
        return np.asarray(np.divide(self.shares, self.window_bytes))

    def counts(self, total: int) -> list[int]:
        """Divide the first `total` windows among the corpora. No count falls as `total` rises."""
        counts, rates = [], self.windows_per_byte
        for index, rate in enumerate(rates):
            counts.append(round(total * (rate / rates[index:].sum())))
            total -= counts[-1]
        return counts


def bytes_by_corpus(windows: Windows | MixedWindows, plan: Plan) -> list[float]:
    """Return the bytes that a plan trains on of each corpus of a mix. It is empty if unmixed."""
    if isinstance(windows, Windows):
        return []
    return [*map(float, windows.window_bytes * windows.counts(plan.steps * plan.batch_size))]


def windows_per_epoch(windows: Windows | MixedWindows, plan: Plan, text: Corpus) -> float:
    """Return the windows in one pass over `text`. For a mix, they hold as many bytes as it does."""
    if isinstance(windows, Windows):
        return len(windows)
    return float(windows.windows_per_byte.sum()) * text.bytes * plan.context / plan.train_stride


def cut_windows(
    text: Corpus, tokenizer: HFTokenizer, plan: Plan, progress: Progress = silent
) -> Windows | MixedWindows:
    """Encode the text, and cut it into the plan's windows."""
    if text.shares:
        sources = text.by_source()
        windows = [_cut(source, tokenizer, plan, progress) for source in sources]
        window_bytes = [
            cut.mean_targets * source.bytes / cut.tokens
            for source, cut in zip(sources, windows, strict=True)
        ]
        return MixedWindows(windows, np.array(window_bytes), text.shares)
    return _cut(text, tokenizer, plan, progress)


def _cut(text: Corpus, tokenizer: HFTokenizer, plan: Plan, progress: Progress) -> Windows:
    stream = encode_corpus(text, tokenizer, progress, CUT_SHARE * has_phrases(tokenizer))
    is_aligned = isinstance(plan, ContinuedPlan) and plan.aligns_windows
    eos_id = tokenizer.role_id("eos") if is_aligned else None
    windows = Windows(stream, plan.context, plan.train_stride, eos_id)
    if not len(windows):
        raise UserError(f"{tokenizer.name} leaves nothing of {text.name} to predict.")
    return windows


def batch_sampler(
    windows: Windows | MixedWindows, batch_size: int, seed: int
) -> Callable[[int], Batch]:
    """Return a function that gives the batch of any step."""
    if isinstance(windows, Windows):
        return BatchSampler(windows, batch_size, seed)
    samplers = [BatchSampler(source, batch_size, seed) for source in windows.windows]

    def mixed_batch(step: int) -> Batch:
        starts, ends = windows.counts(step * batch_size), windows.counts((step + 1) * batch_size)
        batches = map(BatchSampler.draw, samplers, starts, ends)
        return Batch(*map(np.concatenate, zip(*batches, strict=True)))

    return mixed_batch


def with_input_noise(batch: Batch, share: float, eos_id: int | None, seed: int, step: int) -> Batch:
    """Swap a share of the inputs for others of the batch. Targets and EOS tokens are kept."""
    if not share:
        return batch
    random = np.random.default_rng([seed, step, 2])
    others = random.choice(batch.inputs.ravel(), batch.inputs.shape)
    is_swapped = (
        (random.random(others.shape) < share) & (batch.inputs != eos_id) & (others != eos_id)
    )
    return Batch(np.where(is_swapped, others, batch.inputs), batch.targets)
