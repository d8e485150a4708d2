"""Train a model whose vocabulary has changed to do as its base does, on text without labels."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from rapidfuzz.distance import Indel
from torch.nn.utils.rnn import pad_sequence

from pipelines.models.boundaries import find_boundaries
from pipelines.models.conversations import encode_conversation
from pipelines.models.device import explain_out_of_memory
from pipelines.models.vectors import Embedder, text_encoder, texts_to_embed
from pipelines.training.adapting import Adaptation, weight_scales
from pipelines.training.checkpoints import Checkpoint, TrainingRecord, restore, state_tensors
from pipelines.training.hardware import autocast
from pipelines.training.options import Budget
from pipelines.training.result import Distillation
from pipelines.training.schedule import learning_rate_factor, without_pause
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.editing.usage import Counts
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import CHECKPOINT_FILE
from tokenizer_training.store.provenance import Provenance

_E = lambda k, d: float(os.environ.get(k, d))
_MAX_EPOCHS, _CPU_TOKENS_PER_STEP, _GPU_TOKENS_PER_STEP = 20, 512, 8192
# These learning rates are multiples of the weights' standard deviation.
_ROW_RATE, _LORA_RATE = _E("ROW", 0.02), _E("LORA", 0.02)
_CHECKPOINT_SECONDS, _SCHEDULE_STEPS = 20, 1000
_MAX_WINDOW, _SWAPPED_SHARE, _STATE_WEIGHT = 256, _E("SWAP", 0.1), _E("STATE", 0.25)
Rows = tuple[list[int], list[int]]
"""A text's ids for the base and for the student."""


@dataclass(frozen=True)
class Pairing:
    """A base and its student, which has other tokens."""

    base: Any
    base_tokenizer: HFTokenizer
    student: Any
    tokenizer: HFTokenizer
    old_ids: Sequence[int]
    """The base's id for each of the student's."""

    def shared_runs(self, rows: Rows) -> list[tuple[int, int, int]]:
        """Return where each run of the same tokens starts in the two rows, and its length."""
        blocks = Indel.opcodes(rows[0], [self.old_ids[i] for i in rows[1]]).as_matching_blocks()
        return [(block.a, block.b, block.size) for block in blocks[:-1]]


class Objective(Protocol):
    """What the student is to match."""

    trained: Any
    """The part of the student that learns."""

    def __len__(self) -> int:
        """Return the number of examples."""

    def example(self, index: int, random: np.random.Generator) -> Rows:
        """Return an example's ids."""

    def loss(self, batch: Sequence[Rows]) -> torch.Tensor:
        """Return the mean loss."""


class MatchVectors:
    """An encoder matches the base's vector for each text, and its states where tokens agree."""

    def __init__(
        self, pairing: Pairing, embedder: Embedder, text: Corpus, removed: Counts | None = None
    ) -> None:
        """Take the corpus and, for a trimmed student, the expected use of each removed token."""
        self._pairing, self._embedder = pairing, embedder
        self.trained, self._texts = text_encoder(pairing.student), texts_to_embed(text)
        self._removed = None if removed is None else np.cumsum(removed) / removed.sum()
        if removed is None:
            # The base's vector says nothing of what it took for the unknown token.
            unknown, rows = pairing.base_tokenizer.unknown_id, self._encode(self._texts)
            self._texts = [
                text
                for text, (old, new) in zip(self._texts, rows, strict=True)
                if old != new and old.count(unknown) == new.count(unknown)  # type: ignore[arg-type]
            ]

    def __len__(self) -> int:
        return len(self._texts)

    def example(self, index: int, random: np.random.Generator) -> Rows:
        """Return a text. Its own tokens are mostly kept, so some are swapped for removed ones."""
        text, base = self._texts[index], self._pairing.base_tokenizer
        if self._removed is not None:
            ids = np.array(base.encode([text])[0], np.int64)
            others = np.searchsorted(self._removed, random.random(len(ids)))
            ids = np.where(random.random(len(ids)) < _SWAPPED_SHARE, others, ids)
            text = base.backend.decode(ids.tolist())
        return self._encode([text])[0]

    def loss(self, batch: Sequence[Rows]) -> torch.Tensor:
        with torch.no_grad():
            old_states, old = self._embedder.run(self._pairing.base, [rows[0] for rows in batch])
        states, new = self._embedder.run(self._pairing.student, [rows[1] for rows in batch])
        places = [
            (row, old_start + offset, start + offset)
            for row, rows in enumerate(batch)
            for old_start, start, length in self._pairing.shared_runs(rows)
            for offset in range(length)
        ]
        row, old_place, place = torch.tensor(places, dtype=torch.long).view(-1, 3).T
        distances = 1 - torch.cosine_similarity(old_states[row, old_place], states[row, place])
        return 1 - (old * new).sum(1).mean() + _STATE_WEIGHT * distances.sum() / max(1, len(row))

    def _encode(self, texts: Sequence[str]) -> list[Rows]:
        tokenizers = self._pairing.base_tokenizer, self._pairing.tokenizer
        old, new = (self._embedder.encode(tokenizer, texts) for tokenizer in tokenizers)
        return [*zip(old, new, strict=True)]


class MatchPredictions:
    """A trimmed causal model matches the base's predictions.

    A removed token's probability goes to its first piece. The text itself teaches the other pieces.
    """

    def __init__(self, pairing: Pairing, text: Corpus, context: int) -> None:
        self._pairing, self.trained, self._window = (
            pairing,
            pairing.student,
            min(context, _MAX_WINDOW),
        )
        self._chunks = [*text.chunks(self._window * 2)]
        self._start = find_boundaries(pairing.base, pairing.base_tokenizer).start_id
        self._new_ids = {old: new for new, old in enumerate(pairing.old_ids)}
        size = min(
            pairing.base_tokenizer.vocab_size, pairing.base.config.get_text_config().vocab_size
        )
        self._first_pieces = torch.tensor([*map(self._first_piece, range(size))])

    def __len__(self) -> int:
        return len(self._chunks)

    def example(self, index: int, random: np.random.Generator) -> Rows:
        chunk, pairing = self._chunks[index], self._pairing
        old = _encode_chunk(pairing.base_tokenizer, chunk, self._start)
        new = _encode_chunk(pairing.tokenizer, chunk, self._new_ids[self._start])
        return old[: self._window], new[: self._window]

    def loss(self, batch: Sequence[Rows]) -> torch.Tensor:
        device = self.trained.device
        old_ids, ids = (
            pad_sequence([torch.tensor(rows[side]) for rows in batch], True, -1).to(device)
            for side in (0, 1)
        )
        aligned = torch.full(ids.shape, -1)
        for places, rows in zip(aligned, batch, strict=True):
            for old_start, start, length in self._pairing.shared_runs(rows):
                back = min(1, old_start, start)  # What comes before a run also ends there in both.
                places[start - back : start + length] = torch.arange(-back, length) + old_start
        row, place = (ids[:, 1:] >= 0).nonzero(as_tuple=True)
        old_place = aligned.to(device)[row, place]
        scores = _logits(self.trained, ids)[row, place].float().log_softmax(-1)
        with torch.no_grad():
            pieces = self._first_pieces.to(device)
            old = _logits(self._pairing.base, old_ids)[row, old_place, : len(pieces)].float()
            targets = torch.zeros_like(scores).index_add_(1, pieces, old.softmax(-1))
            (inside,) = (old_place < 0).nonzero(as_tuple=True)
            targets[inside] = 0
            targets[inside, ids[row, place + 1][inside]] = 1
        loss: torch.Tensor = -(targets * scores).sum() / max(1, len(row))
        return loss

    def _first_piece(self, old_id: int) -> int:
        if old_id in self._new_ids:
            return self._new_ids[old_id]
        token = self._pairing.base_tokenizer.backend.id_to_token(old_id) or ""
        pieces = self._pairing.tokenizer.backend.model.tokenize(token)
        return int(pieces[0].id) if pieces else self._new_ids[self._start]


def _encode_chunk(tokenizer: HFTokenizer, chunk: Chunk, start_id: int) -> list[int]:
    chat = encode_conversation(tokenizer, chunk)
    return chat.ids if chat else [start_id, *tokenizer.chunk_ids([chunk])[0].tolist()]


def _logits(model: Any, ids: torch.Tensor) -> Any:
    return model(ids.clamp(min=0), attention_mask=torch.ones_like(ids), use_cache=False).logits


@explain_out_of_memory()
def distil(
    objective: Objective,
    new_ids: range,
    validate: Callable[[], float],
    budget: Budget,
    work: Path,
    provenance: Provenance,
    progress: Progress,
) -> Distillation:
    """Train the rows of `new_ids` or else LoRA, and keep that only if `validate` gives less loss.

    An interrupted call with the same `provenance` resumes from its checkpoint in `work`.
    """
    before, model, seed = validate(), objective.trained, provenance.settings["seed"]
    key = fingerprint(provenance.settings, [source.fingerprint for source in provenance.sources])
    row_scale, hidden_scale = weight_scales(model)
    adaptation = Adaptation(model, "new-tokens" if new_ids else "lora", new_ids, seed)
    peak = _ROW_RATE * row_scale if new_ids else _LORA_RATE * hidden_scale
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, peak)
    checkpoint = Checkpoint.resume(work / CHECKPOINT_FILE, TrainingRecord(key=key), (), progress)
    if (record := checkpoint.record).step:
        restore(checkpoint.tensors, model)
        progress(Note(f"Resuming from step {record.step:,}."))

    size = _CPU_TOKENS_PER_STEP if parameters[0].device.type == "cpu" else _GPU_TOKENS_PER_STEP
    batches = _batches(objective, size, np.random.default_rng([seed, record.step]))
    max_examples = (budget.epochs or _MAX_EPOCHS) * len(objective)
    max_seconds, saved_at = 60 * (budget.minutes or math.inf), record.seconds

    def share_done() -> float:
        if budget.steps:
            return record.step / budget.steps
        return max(record.seconds / max_seconds, record.examples / max_examples)

    while (step := int(share_done() * _SCHEDULE_STEPS)) < _SCHEDULE_STEPS:
        progress(Step("Distilling", step, _SCHEDULE_STEPS))
        started, batch = time.perf_counter(), next(batches)
        optimizer.param_groups[0]["lr"] = peak * learning_rate_factor(step, _SCHEDULE_STEPS)
        with autocast(model):
            loss = objective.loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        elapsed = time.perf_counter() - started
        record.seconds += (
            without_pause(elapsed, record.seconds / record.step) if record.step else elapsed
        )
        record.step, record.examples = record.step + 1, record.examples + len(batch)
        if record.seconds > saved_at + _CHECKPOINT_SECONDS or share_done() >= 1:
            Checkpoint(record, state_tensors(model)).save(work / CHECKPOINT_FILE)
            saved_at = record.seconds

    if not (is_kept := (after := validate()) < before):
        for parameter in parameters:  # They hold only the change.
            parameter.data.zero_()
    adaptation.merge()
    return Distillation(
        steps=record.step,
        epochs=record.examples / len(objective),
        seconds=record.seconds,
        loss_before=before,
        loss_after=after if math.isfinite(after) else None,
        is_kept=is_kept,
    )


def _batches(
    objective: Objective, tokens: int, random: np.random.Generator
) -> Iterator[list[Rows]]:
    """Yield batches of about so many tokens without end, each of examples of similar length."""
    while True:
        for pool in np.array_split(random.permutation(len(objective)), 1 + len(objective) // 256):
            waiting = sorted((objective.example(i, random) for i in pool), key=lambda r: len(r[1]))
            batches = []
            while waiting:
                size = max(1, tokens // len(waiting[-1][1]))
                batches.append(waiting[-size:])
                del waiting[-size:]
            yield from (batches[index] for index in random.permutation(len(batches)))
