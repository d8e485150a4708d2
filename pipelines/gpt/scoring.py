"""A model's loss on text, in sliding windows that score every token exactly once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from transformers import PreTrainedModel

from pipelines.gpt.bits_per_byte import BitsPerByte
from pipelines.gpt.model import context_of, special_ids
from pipelines.gpt.windows import IGNORED
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.cache import cache_folder

_LOGITS_A_BATCH = 1 << 23


@dataclass(frozen=True)
class Scored:
    tokens: int
    bits_per_byte: float | None
    """None if the tokenizer loses text: the model is not charged for what it never sees."""
    perplexity: float


def score_text(
    model: PreTrainedModel,
    tokenizer: HuggingFaceCodec,
    text: Corpus,
    *,
    stride: int,
    count_eos: bool = False,
    progress: Progress = silent,
) -> Scored:
    """A document, or a passage after a gap, starts after BOS."""
    context, (start, ends) = context_of(model), special_ids(model, tokenizer)
    nats, tokens, sizes, round_trips = [], [], [], not tokenizer.is_lossy_by_design
    history = [start]
    for batch in text.batches(characters=50_000):
        texts = [stretch.text for stretch in batch]
        encoded = tokenizer.encode(texts)
        round_trips = round_trips and tokenizer.decode(encoded) == texts
        windows: list[tuple[list[int], int]] = []
        for stretch, ids in zip(batch, encoded, strict=True):
            history = history[-context:] if stretch.continues else [start]
            scored_from = len(history)
            history = history + ids + (ends[:1] if count_eos and stretch.ends_document else [])
            windows += sliding_windows(history, scored_from, context, stride)
        nats.append(_nats(model, windows))
        tokens.append(sum(count for _, count in windows))
        sizes.append(sum(len(text.encode()) for text in texts))
        progress(Step(f"Scoring {text.name}", sum(sizes), text.bytes))
    if not sum(tokens):
        raise UserError(f"{tokenizer.name} drops all of {text.name}, so there is nothing to score.")
    metric = BitsPerByte(keep_in_memory=True, cache_dir=str(cache_folder("metrics")), seed=0)
    figures = metric.compute(nats=nats, tokens=tokens, bytes=sizes)
    return Scored(
        sum(tokens), figures["bits_per_byte"] if round_trips else None, figures["perplexity"]
    )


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


@torch.inference_mode()
def _nats(model: PreTrainedModel, windows: Sequence[tuple[list[int], int]]) -> float:
    # In order of length, so that a batch of short documents is hardly padded.
    waiting = sorted(windows, key=lambda window: len(window[0]))
    total = 0.0
    while waiting:
        length = len(waiting[-1][0]) - 1
        rows = max(1, min(_LOGITS_A_BATCH // model.config.vocab_size, 4096) // length)
        batch, waiting[-rows:] = waiting[-rows:], []
        inputs = [ids[:-1] + [0] * (length + 1 - len(ids)) for ids, _ in batch]
        targets = [
            [IGNORED] * (len(ids) - 1 - count) + ids[-count:] + [IGNORED] * (length + 1 - len(ids))
            for ids, count in batch
        ]
        input_ids = torch.tensor(inputs, device=model.device)
        logits = model(input_ids, attention_mask=torch.ones_like(input_ids), use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(),
            torch.tensor(targets, device=model.device).flatten(),
            reduction="none",
        )
        total += losses.cpu().double().sum().item()
    return total
