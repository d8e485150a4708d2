"""Continues prompts through `model.generate`, in batches, and past the context window."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import LogitsProcessor, LogitsProcessorList, StoppingCriteria

from pipelines.gpt.decoding.presets import Settings
from pipelines.gpt.decoding.prompts import LoadedModel, Prompt
from pipelines.gpt.decoding.samples import Sample, Streamed
from pipelines.gpt.decoding.streaming import StreamingDecoder
from pipelines.gpt.model_files import generation_config

_MAX_ROWS, _MAX_CACHE_BYTES = 256, 1 << 30
_READ_FOR_ONE_DRAWN = 3  # At least so many tokens can be read again in the time that one is drawn.


@dataclass(frozen=True, kw_only=True)
class StopConditions:
    new_tokens: int
    stops: Sequence[str] = ()


@dataclass(eq=False)
class _Row:
    prompt: Prompt
    transcript: StreamingDecoder
    ids: list[int] = field(default_factory=list)
    log_probability: float = 0.0
    window_start: int = 0
    stop_reason: str | None = None


def draw_samples(
    loaded: LoadedModel,
    prompts: Sequence[Prompt],
    settings: Settings,
    ending: StopConditions,
    *,
    seed: int,
    on_token: Callable[[Streamed], None] | None = None,
) -> Iterator[tuple[int, Sample]]:
    """One for each prompt, with that prompt's number, as its batch ends."""
    # In order of length, so that a batch is hardly padded, and its windows fill together.
    order = sorted(range(len(prompts)), key=lambda number: len(prompts[number].ids))
    size = _rows_a_batch(loaded, len(prompts[order[-1]].ids) + ending.new_tokens)
    torch.manual_seed(seed)
    for numbers in (order[first : first + size] for first in range(0, len(order), size)):
        rows = [_row(loaded, prompts[number], ending.stops) for number in numbers]
        while going := [row for row in rows if not row.stop_reason]:
            room = min(ending.new_tokens - len(row.ids) for row in going)
            with _Watcher(loaded, going, ending, on_token) as watcher:
                _generate(loaded, going, settings, room, stopping_criteria=[watcher])
        for number, row in zip(numbers, rows, strict=True):
            assert row.stop_reason
            yield (
                number,
                Sample(
                    preset=settings.preset,
                    prompt=row.prompt.text,
                    text=row.transcript.text,
                    ids=row.ids,
                    stop_reason=row.stop_reason,
                    mean_log_probability=row.log_probability / len(row.ids),
                ),
            )


def next_probabilities(
    loaded: LoadedModel, prompt: Prompt, settings: Settings
) -> NDArray[np.float32]:
    """What `generate` draws the first token from, as it reports that itself."""
    outputs = _generate(loaded, [_row(loaded, prompt, ())], settings, 1, with_scores=True)
    scores = outputs.scores[0][0].cpu()
    greedy = torch.arange(len(scores)) == scores.argmax()
    return np.asarray((scores.softmax(0) if settings.temperature else greedy).numpy(), np.float32)


def _row(loaded: LoadedModel, prompt: Prompt, stops: Sequence[str]) -> _Row:
    # After the start token alone, a decoder would put a space before the first word.
    before = [] if prompt.ids == [loaded.start] else prompt.ids
    return _Row(prompt, StreamingDecoder(loaded.tokenizer.backend, before, prompt.owed, stops))


def _rows_a_batch(loaded: LoadedModel, tokens: int) -> int:
    config = loaded.model.config.get_text_config()
    a_token = 2 * 4 * getattr(config, "num_hidden_layers", 1) * getattr(config, "hidden_size", 1)
    return int(np.clip(_MAX_CACHE_BYTES // (a_token * min(tokens, loaded.context)), 1, _MAX_ROWS))


@torch.inference_mode()
def _generate(
    loaded: LoadedModel,
    rows: Sequence[_Row],
    settings: Settings,
    most_tokens: int,
    *,
    with_scores: bool = False,
    **more: Any,
) -> Any:
    """Until a window is full. Each row's restarts where it would alone, whatever its batch."""
    windows = []
    for row in rows:
        ids = row.prompt.ids + row.ids
        row.window_start = loaded.window_start(len(ids), row.window_start)
        windows.append(ids[row.window_start :])
    width, device = max(map(len, windows)), loaded.model.device
    inputs = torch.tensor([[loaded.start] * (width - len(ids)) + ids for ids in windows])
    mask = torch.arange(width) >= torch.tensor([[width - len(ids)] for ids in windows])
    room = min(loaded.context - width, most_tokens)
    config = generation_config(settings, loaded.start, loaded.ends, room)
    config.update(use_cache=True, output_scores=with_scores, return_dict_in_generate=with_scores)
    if 0 < (config.top_p or 1) < 1:
        config.top_p *= 1 - 1e-6  # Or rounding would decide whether 0.6, 0.2 and 0.1 reach 0.9.
    limits = {n: r.prompt.first_ids for n, r in enumerate(rows) if r.prompt.first_ids and not r.ids}
    return loaded.model.generate(
        inputs.to(device),
        attention_mask=mask.long().to(device),
        generation_config=config,
        logits_processor=LogitsProcessorList([_FirstTokens(limits, width)] if limits else []),
        **more,
    )


class _FirstTokens(LogitsProcessor):
    def __init__(self, allowed: dict[int, list[int]], width: int) -> None:
        self._allowed, self._width = allowed, width

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        if input_ids.size(1) == self._width:
            for row, ids in self._allowed.items():
                kept = scores[row, ids]
                scores[row] = -math.inf
                scores[row, ids] = kept
        return scores


class _Watcher(StoppingCriteria):
    """Hears each token as it is drawn. Unlike a streamer it needs no thread, so it cannot hang."""

    def __init__(
        self,
        loaded: LoadedModel,
        rows: Sequence[_Row],
        ending: StopConditions,
        on_token: Callable[[Streamed], None] | None,
    ) -> None:
        self._loaded, self._rows, self._ending, self._on_token = loaded, rows, ending, on_token

    def __enter__(self) -> "_Watcher":
        # What a criterion is handed has been through the preset already.
        self._hook = self._loaded.model.register_forward_hook(self._keep_logits)
        return self

    def __exit__(self, *_: object) -> None:
        self._hook.remove()

    def _keep_logits(self, _: object, __: object, outputs: Any) -> None:
        self._logits = outputs.logits

    def __call__(self, input_ids: Any, scores: Any, **_: Any) -> Any:
        drawn = input_ids[:, -1]
        losses = torch.nn.functional.cross_entropy(self._logits[:, -1], drawn, reduction="none")
        for number, (token, loss) in enumerate(zip(drawn.tolist(), losses.tolist(), strict=True)):
            row = self._rows[number]
            if row.prompt.spaced_ids and not row.ids:  # The prompt has settled that a space comes.
                loss += float(
                    self._logits[number, -1].log_softmax(0)[row.prompt.spaced_ids].logsumexp(0)
                )
            if not row.stop_reason:
                self._extend(row, token, loss)
        ended = [bool(row.stop_reason) for row in self._rows]
        is_wasteful = self._is_wasteful(sum(ended), input_ids.size(1))
        return torch.tensor(ended, device=drawn.device) | is_wasteful

    def _is_wasteful(self, ended: int, width: int) -> bool:
        """`generate` goes on computing rows that have ended. The rest can start again without."""
        if 4 * ended < len(self._rows):
            return False
        left = self._ending.new_tokens - max(len(row.ids) for row in self._rows)
        return ended * left * _READ_FOR_ONE_DRAWN > (len(self._rows) - ended) * width

    def _extend(self, row: _Row, token: int, loss: float) -> None:
        row.ids.append(token)
        row.log_probability -= loss
        is_end = token in self._loaded.ends
        if is_end or len(row.ids) == self._ending.new_tokens:
            row.stop_reason = "eos" if is_end else "length"
        text = row.transcript.add(None if is_end else token, is_last=bool(row.stop_reason))
        if row.transcript.has_stopped:
            row.stop_reason = "stop"
        if self._on_token:
            self._on_token(Streamed(id=token, text=text, probability=math.exp(-loss)))
