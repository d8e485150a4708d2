"""Compute a model's loss on a text, in sliding windows that score each token once."""

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from pipelines.models.boundaries import IGNORE_INDEX, find_boundaries
from pipelines.models.conversations import encode_conversation
from pipelines.models.cuts import cut_at
from pipelines.models.device import explain_out_of_memory
from pipelines.models.prompts import LoadedModel, unknown_id_error
from tokenizer_training.analysis.parts import assign_parts, parts_by_source, weight_by_share
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.editing.patterns import spaces_between_words
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent

_LOGITS_PER_BATCH, _TOKENS_PER_BATCH = 1 << 22, 2048
Window = tuple[list[int], int]
"""The ids of a window, and how many of its last tokens it scores."""


@dataclass(frozen=True)
class TextLoss:
    """The loss on each part of a text. The parts are the same for every tokenizer."""

    part_nats: NDArray[np.float64]
    part_tokens: NDArray[np.int64]
    part_bytes: NDArray[np.int64]
    is_lossless: bool = True

    @property
    def part_bits(self) -> NDArray[np.float64]:
        """The loss on each part in bits, from which confidence intervals are resampled."""
        return self.part_nats / math.log(2)

    @property
    def nats_per_token(self) -> float:
        """The mean cross-entropy loss."""
        return math.fsum(self.part_nats) / float(self.part_tokens.sum())

    @property
    def perplexity(self) -> float:
        """The exponential of the mean loss. It cannot compare different tokenizers."""
        return math.exp(self.nats_per_token)

    @property
    def bits_per_byte(self) -> float | None:
        """The loss per byte of text. A lossy tokenizer gets None, as lost text costs no bits."""
        bits = math.fsum(self.part_nats) / math.log(2)
        return bits / float(self.part_bytes.sum()) if self.is_lossless else None

    def weighted(self, text: Corpus) -> "TextLoss":
        """Return this loss on `text` with each corpus weighted by its share, if it is a mix."""
        nats, sizes = weight_by_share(text, self.part_nats, self.part_bytes)
        tokens, _ = weight_by_share(text, self.part_tokens, self.part_bytes)
        return TextLoss(nats, tokens, sizes, self.is_lossless)

    def by_source(self, text: Corpus) -> list["TextLoss | None"]:
        """Return this loss on each source of `text`, or None for one without a token."""
        nats, tokens, sizes = self.part_nats, self.part_tokens, self.part_bytes
        return [
            TextLoss(nats[parts], tokens[parts], sizes[parts], self.is_lossless)
            if tokens[parts].any()
            else None
            for parts in parts_by_source(text, sizes)
        ]


@explain_out_of_memory("give a shorter --context")
def score_text(
    model: PreTrainedModel,
    tokenizer: HFTokenizer,
    text: Corpus,
    context: int,
    stride: int,
    count_eos: bool = False,
    progress: Progress = silent,
) -> TextLoss:
    """Return the model's loss. Each passage after a gap starts as a document does.

    A conversation is scored in its template, whose own words are only context.
    """
    boundaries = find_boundaries(model, tokenizer)
    if boundaries.starts_windows:  # BOS takes the place of one token of context.
        stride = max(1, min(stride, context - 1))
    start = [boundaries.start_id]
    end = [boundaries.end_id] if count_eos and boundaries.end_id is not None else []
    task, total_bytes = f"Scoring {text.name}", text.bytes
    progress(Step(task, 0, total_bytes))
    nats, tokens, sizes = [], [], []
    history, done_bytes, is_lossless = start, 0, not tokenizer.is_lossy_by_design
    for chunks in text.batches(characters=20_000):
        encodings = tokenizer.encode_chunks(chunks)
        is_lossless = is_lossless and all(encoded.is_exact for encoded in encodings)
        windows, is_counted = list[Window](), [np.empty(0, bool)]
        for index, chunk in enumerate(chunks):
            history = history[-context:] if chunk.continues else start
            ids = encodings[index].ids.tolist() + (end if chunk.ends_document else [])
            is_counted.append(np.ones(len(ids), bool))
            if chat := encode_conversation(tokenizer, chunk):
                # The template decides what comes first, unless the model cannot do without BOS.
                first = int(chat.ids[:1] == start or not boundaries.starts_windows)
                history, ids = chat.ids[:first] or start, chat.ids[first:] + end
                is_counted[-1] = np.append(chat.offsets[first:] >= 0, np.zeros(len(end), bool))
                spans = [(offset, offset) for offset in chat.offsets[first:].clip(0)]
                encodings[index] = encodings[index]._replace(spans=spans)
            if max(ids, default=0) >= (vocab_size := model.config.get_text_config().vocab_size):
                raise unknown_id_error(tokenizer, max(ids), vocab_size)
            first_scored, history = len(history), history + ids
            windows += sliding_windows(history, first_scored, context, stride)
        windows = [(boundaries.window(ids), scored) for ids, scored in windows]
        parts, part_bytes = assign_parts(chunks, encodings, with_eos=bool(end))
        losses: list[NDArray[np.float32]] = [np.empty(0, np.float32)] * (len(windows) + 1)
        batch_bytes = int(part_bytes.sum())
        for finished, (index, token_losses) in enumerate(_window_losses(model, windows), 1):
            losses[index] = token_losses
            progress(Step(task, done_bytes + batch_bytes * finished // len(windows), total_bytes))
        counted = np.concatenate(is_counted)
        nats.append(np.bincount(parts[counted], np.concatenate(losses)[counted], len(part_bytes)))
        tokens.append(np.bincount(parts[counted], minlength=len(part_bytes)))
        sizes.append(part_bytes)
        done_bytes += batch_bytes
    loss = TextLoss(
        np.concatenate(nats), np.concatenate(tokens), np.concatenate(sizes), is_lossless
    )
    if not loss.part_tokens.any():
        raise UserError(f"{tokenizer.name} drops all of {text.name}, so there is nothing to score.")
    return loss


def score_after_cuts(loaded: LoadedModel, lines: Sequence[str]) -> float | None:
    """Return the bits per byte of each line's rest, after a prompt that ends at a random space."""
    random, windows, size = np.random.default_rng(0), list[Window](), 0
    for line in lines:
        if spaces := spaces_between_words(line):
            pieces = cut_at(Chunk(line, True, False, False), [random.choice(spaces)])
            prompt, rest = (ids.tolist() for ids in loaded.tokenizer.chunk_ids(pieces))
            ids, context = [loaded.bos_id, *prompt, *rest], loaded.context_length
            windows += sliding_windows(ids, 1 + len(prompt), context, max(1, context // 2))
            size += len(pieces[1].text.encode())
    nats = sum(float(losses.sum()) for _, losses in _window_losses(loaded.model, windows))
    return nats / math.log(2) / size if size else None


def sliding_windows(ids: list[int], first: int, context: int, stride: int) -> Iterator[Window]:
    """Yield the windows that score each token of `ids[first:]` exactly once.

    With context 3 and stride 2, `[B, 1, 2, 3, 4, 5]` gives `([B, 1, 2, 3], 3), ([2, 3, 4, 5], 2)`.
    """
    while first < len(ids):
        end = max(first + stride, context + 1)
        yield ids[end - context - 1 : end], min(end, len(ids)) - first
        first = end


@torch.inference_mode()
def _window_losses(
    model: PreTrainedModel, windows: Sequence[Window]
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Yield each window's index, with the nats of each token that it scores."""
    # Sorting by length means that a batch of short documents is hardly padded.
    waiting = sorted(range(len(windows)), key=lambda index: len(windows[index][0]))
    vocab_size = model.config.get_text_config().vocab_size
    max_tokens = min(_LOGITS_PER_BATCH // vocab_size, _TOKENS_PER_BATCH)
    max_tokens *= 1 if model.device.type == "cpu" else 16
    can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
    while waiting:
        length = len(windows[waiting[-1]][0])
        batch_size = max(1, max_tokens // (length - 1))
        indices = waiting[-batch_size:]
        del waiting[-batch_size:]
        padded = [windows[i][0] + [IGNORE_INDEX] * (length - len(windows[i][0])) for i in indices]
        ids = torch.tensor(padded, device=model.device)
        inputs = ids[:, :-1].clamp(min=0)
        # The tokens that are only context need no logits, which are much of a small model's work.
        kept = max(length - len(windows[i][0]) + windows[i][1] for i in indices)
        options = {"use_cache": False} | ({"logits_to_keep": kept} if can_skip_logits else {})
        logits = model(inputs, attention_mask=torch.ones_like(inputs), **options).logits[:, -kept:]
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), ids[:, -kept:].flatten(), reduction="none"
        )
        for index, row in zip(indices, losses.view(-1, kept).cpu().numpy(), strict=True):
            window, scored = windows[index]
            yield index, row[: kept - (length - len(window))][-scored:]
