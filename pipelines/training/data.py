"""Cut a corpus's ids into windows, and draw the batch of each step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipelines.models.boundaries import IGNORE_INDEX, Boundaries
from pipelines.models.cuts import CUT_SHARE
from pipelines.training.plan import ContinuedPlan, Plan
from pipelines.training.token_stream import TokenStream, encode_corpus
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.patterns import has_phrases
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, silent

Integers = NDArray[np.int64]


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
