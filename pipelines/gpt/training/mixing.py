"""This module fills each batch from the corpora of a mix, in the shares that they were given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipelines.gpt.training.plan import Plan
from pipelines.gpt.training.windows import Batch, BatchSampler, Windows, encode_corpus
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, silent


@dataclass(frozen=True)
class MixedWindows:
    """These are the windows of each corpus of a mix.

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
    windows = Windows(encode_corpus(text, tokenizer, progress), plan.context, plan.train_stride)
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
