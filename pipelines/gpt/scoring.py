"""A model's loss on text, in sliding windows that score every token exactly once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from pipelines.gpt.decoding.prompts import unknown_id_error
from pipelines.gpt.model_files import bos_and_eos_ids
from pipelines.gpt.training.windows import IGNORE_INDEX
from tokenizer_training.analysis.parts import assign_parts
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent

_LOGITS_PER_BATCH, _TOKENS_PER_BATCH = 1 << 22, 2048


@dataclass(frozen=True)
class TextLoss:
    """For each part of the text, in order. The parts are the same whatever the tokenizer."""

    part_nats: NDArray[np.float64]
    part_tokens: NDArray[np.int64]
    part_bytes: NDArray[np.int64]
    is_lossless: bool

    @property
    def nats(self) -> float:
        return math.fsum(self.part_nats)

    @property
    def loss(self) -> float:
        """In nats a token."""
        return self.nats / int(self.part_tokens.sum())

    @property
    def bits_per_byte(self) -> float | None:
        """None if the tokenizer loses text: the model is not charged for what it never sees."""
        return self.nats / math.log(2) / int(self.part_bytes.sum()) if self.is_lossless else None


def score_text(
    model: PreTrainedModel,
    tokenizer: HFTokenizer,
    text: Corpus,
    *,
    context: int,
    stride: int,
    count_eos: bool = False,
    progress: Progress = silent,
) -> TextLoss:
    """A document, or a passage after a gap, starts after BOS."""
    start, ends = bos_and_eos_ids(model, tokenizer)
    task, total = f"Scoring {text.name}", text.bytes
    nats, tokens, sizes = [], [], []
    history, done, is_lossless = [start], 0, not tokenizer.is_lossy_by_design
    for batch in text.batches(characters=20_000):
        encoded = tokenizer.encode_chunks(batch)
        is_lossless = is_lossless and all(one.is_exact for one in encoded)
        _require_known(model, tokenizer, [one.ids for one in encoded])
        windows: list[tuple[list[int], int]] = []
        parts, part_bytes = assign_parts(batch, encoded, with_ends=count_eos and bool(ends))
        for chunk, one in zip(batch, encoded, strict=True):
            end = ends[:1] if count_eos and chunk.ends_document else []
            history = history[-context:] if chunk.continues else [start]
            scored_from, history = len(history), history + one.ids + end
            windows += sliding_windows(history, scored_from, context, stride)
        losses: list[NDArray[np.float32]] = [np.empty(0, np.float32)] * (len(windows) + 1)
        size = int(part_bytes.sum())
        for finished, (number, found) in enumerate(_losses(model, windows), 1):
            losses[number] = found
            progress(Step(task, done + size * finished // len(windows), total))
        nats.append(np.bincount(parts, np.concatenate(losses), len(part_bytes)))
        tokens.append(np.bincount(parts, minlength=len(part_bytes)))
        sizes.append(part_bytes)
        done += size
    scored = TextLoss(
        np.concatenate(nats), np.concatenate(tokens), np.concatenate(sizes), is_lossless
    )
    if not scored.part_tokens.any():
        raise UserError(f"{tokenizer.name} drops all of {text.name}, so there is nothing to score.")
    return scored


def sliding_windows(
    ids: list[int], first: int, context: int, stride: int
) -> Iterator[tuple[list[int], int]]:
    """Windows that score `ids[first:]`, each with the number of its last tokens that it scores.

    With context 3 and stride 2, `[B, 1, 2, 3, 4, 5]` gives `([B, 1, 2, 3], 3), ([2, 3, 4, 5], 2)`.
    """
    while first < len(ids):
        end = max(first + stride, context + 1)
        yield ids[end - context - 1 : end], min(end, len(ids)) - first
        first = end


def _require_known(
    model: PreTrainedModel, tokenizer: HFTokenizer, encoded: list[list[int]]
) -> None:
    largest = max(max(ids, default=0) for ids in encoded)
    if largest >= (known := model.config.get_text_config().vocab_size):
        raise unknown_id_error(tokenizer, largest, known)


@torch.inference_mode()
def _losses(
    model: PreTrainedModel, windows: Sequence[tuple[list[int], int]]
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Each window's number, with the nats of each token that it scores."""
    # In order of length, so that a batch of short documents is hardly padded.
    waiting = sorted(range(len(windows)), key=lambda number: len(windows[number][0]))
    room = min(_LOGITS_PER_BATCH // model.config.get_text_config().vocab_size, _TOKENS_PER_BATCH)
    room *= 1 if model.device.type == "cpu" else 16
    while waiting:
        length = len(windows[waiting[-1]][0])
        rows = max(1, room // (length - 1))
        numbers, waiting[-rows:] = waiting[-rows:], []
        padded = [windows[n][0] + [IGNORE_INDEX] * (length - len(windows[n][0])) for n in numbers]
        ids = torch.tensor(padded, device=model.device)
        inputs = ids[:, :-1].clamp(min=0)
        logits = model(inputs, attention_mask=torch.ones_like(inputs), use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), ids[:, 1:].flatten(), reduction="none"
        )
        for number, row in zip(numbers, losses.view_as(inputs).cpu().numpy(), strict=True):
            window, count = windows[number]
            yield number, row[len(window) - 1 - count : len(window) - 1]
