"""Continue prompts with `model.generate`, in batches and past the context window."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import LogitsProcessorList, StoppingCriteria

from pipelines.models.device import explain_out_of_memory
from pipelines.models.loading import generation_config
from pipelines.models.presets import Settings
from pipelines.models.prompts import LoadedModel, Prompt, Sample, Streamed, StreamingDecoder
from pipelines.models.quiet import quiet_transformers

_MAX_BATCH_SIZE, _MAX_CACHE_BYTES = 256, 1 << 30
# At least this many tokens can be prefilled in the time that it takes to generate one.
_PREFILL_SPEEDUP = 3


class _Row:
    """The state of one sample while it is being generated."""

    def __init__(self, loaded: LoadedModel, prompt: Prompt, stops: Sequence[str] = ()) -> None:
        # After BOS alone or in a reply, a decoder would put a space before the first word.
        prefix = [] if prompt.is_chat or prompt.ids == [loaded.bos_id] else prompt.ids
        self.decoder = StreamingDecoder(loaded.tokenizer.backend, prefix, prompt.healed_text, stops)
        self.prompt, self.ids, self.stop_reason = prompt, list[int](), ""
        self.log_probability, self.window_start = 0.0, 0

    def to_sample(self, preset: str) -> Sample:
        """Return the finished sample."""
        return Sample(
            preset=preset,
            prompt=self.prompt.text,
            text=self.decoder.text,
            ids=self.ids,
            stop_reason=self.stop_reason,
            mean_log_probability=self.log_probability / len(self.ids),
        )


def draw_samples(
    loaded: LoadedModel,
    prompts: Sequence[Prompt],
    settings: Settings,
    max_new_tokens: int,
    stops: Sequence[str],
    seed: int,
    on_token: Callable[[Streamed], None] | None,
    on_progress: Callable[[int], None] = lambda tokens: None,
) -> list[Sample]:
    """Return a sample for each prompt.

    After each step, `on_progress` gets the tokens so far. A finished sample counts in full.
    """
    # Sorting by length keeps the padding small, and lets a batch's windows fill together.
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index].ids))
    batch_size = _batch_size(loaded, len(prompts[order[-1]].ids) + max_new_tokens)
    samples, rows = dict[int, Sample](), dict[int, _Row]()

    def on_step() -> None:
        lengths = (max_new_tokens if row.stop_reason else len(row.ids) for row in rows.values())
        on_progress(len(samples) * max_new_tokens + sum(lengths))

    torch.manual_seed(seed)
    for start in range(0, len(order), batch_size):
        rows = {i: _Row(loaded, prompts[i], stops) for i in order[start : start + batch_size]}
        while active := [row for row in rows.values() if not row.stop_reason]:
            remaining = min(max_new_tokens - len(row.ids) for row in active)
            recorder = _TokenRecorder(active, loaded.eos_ids, max_new_tokens, on_token, on_step)
            with loaded.model.register_forward_hook(recorder.keep_logits):
                _generate_window(loaded, active, settings, remaining, recorder)
        samples |= {index: row.to_sample(settings.preset) for index, row in rows.items()}
    return [samples[index] for index in range(len(prompts))]


def next_probabilities(
    loaded: LoadedModel, prompt: Prompt, settings: Settings
) -> NDArray[np.float32]:
    """Return the distribution of the first new token, as `model.generate` itself reports it."""
    scores = _generate_window(loaded, [_Row(loaded, prompt)], settings, 1).scores[0][0].cpu()
    greedy = torch.arange(len(scores)) == scores.argmax()
    return np.asarray((scores.softmax(0) if settings.temperature else greedy).numpy(), np.float32)


def pad_left(rows: Sequence[list[int]], pad_id: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the rows as one batch that is padded on the left, with its attention mask."""
    width = max(map(len, rows))
    inputs = torch.tensor([[pad_id] * (width - len(ids)) + ids for ids in rows])
    return inputs, torch.arange(width) >= torch.tensor([[width - len(ids)] for ids in rows])


def _batch_size(loaded: LoadedModel, length: int) -> int:
    """Return how many rows of `length` tokens fit in a key-value cache of 32-bit floats."""
    config = loaded.model.config.get_text_config()
    layers, width = getattr(config, "num_hidden_layers", 1), getattr(config, "hidden_size", 1)
    heads = getattr(config, "num_attention_heads", 1)
    width = width * (getattr(config, "num_key_value_heads", None) or heads) // heads
    bytes_per_row = 2 * 4 * layers * width * min(length, loaded.context_length)
    return int(np.clip(_MAX_CACHE_BYTES // bytes_per_row, 1, _MAX_BATCH_SIZE))


@torch.inference_mode()
@explain_out_of_memory("ask for fewer samples or tokens")
@quiet_transformers()  # Where BOS also pads, it would warn that the prompt may be padded.
def _generate_window(
    loaded: LoadedModel,
    rows: Sequence[_Row],
    settings: Settings,
    max_new_tokens: int,
    recorder: "_TokenRecorder | None" = None,
) -> Any:
    """Generate until a context window is full. Without a recorder, the output has the scores."""
    windows = []
    for row in rows:  # Each row's window restarts where it would alone, whatever its batch.
        ids = row.prompt.ids + row.ids
        row.window_start = loaded.window_start(len(ids), row.window_start)
        start = row.window_start
        windows.append(loaded.boundaries.window(ids[start:]) if start else ids)
    inputs, mask = pad_left(windows, loaded.bos_id)
    width, device = inputs.size(1), loaded.model.device
    new_tokens = min(loaded.context_length - width, max_new_tokens)
    config = generation_config(settings, loaded.bos_id, loaded.eos_ids, new_tokens)
    config.update(use_cache=True, output_scores=not recorder, return_dict_in_generate=not recorder)
    if 0 < (config.top_p or 1) < 1:
        config.top_p *= 1 - 1e-6  # Or rounding would decide whether 0.6, 0.2 and 0.1 reach 0.9.
    allowed_ids = [None if row.ids else row.prompt.allowed_first_ids for row in rows]

    def constrain_first_token(input_ids: Any, scores: Any) -> Any:
        for index, ids in enumerate(allowed_ids if input_ids.size(1) == width else ()):
            if ids:
                allowed_scores = scores[index, ids]
                scores[index] = -math.inf
                scores[index, ids] = allowed_scores
        return scores

    return loaded.model.generate(
        inputs.to(device),
        attention_mask=mask.long().to(device),
        generation_config=config,
        logits_processor=LogitsProcessorList([constrain_first_token] if any(allowed_ids) else []),
        stopping_criteria=[recorder] if recorder else None,
    )


@dataclass(eq=False)
class _TokenRecorder(StoppingCriteria):
    """A criterion that adds each token to its row. Unlike a streamer, it has no thread to hang."""

    rows: Sequence[_Row]
    eos_ids: list[int]
    max_new_tokens: int
    on_token: Callable[[Streamed], None] | None
    on_step: Callable[[], None]
    _has_stopped_all = False

    def keep_logits(self, _model: object, _inputs: object, outputs: Any) -> None:
        """Keep the raw logits, since the scores that a criterion gets have had the preset."""
        self._logits = outputs.logits[:, -1].float()

    def __call__(self, input_ids: Any, scores: Any, **_: Any) -> Any:
        if self._has_stopped_all:  # On MPS, `generate` takes one more step, and pads every row.
            return torch.ones(len(self.rows), dtype=torch.bool, device=input_ids.device)
        token_ids = input_ids[:, -1].tolist()
        losses = torch.nn.functional.cross_entropy(self._logits, input_ids[:, -1], reduction="none")
        for index, (row, loss) in enumerate(zip(self.rows, losses.tolist(), strict=True)):
            if row.prompt.healing_ids and not row.ids:  # Condition on the prompt's trailing space.
                log_probabilities = self._logits[index].log_softmax(0)
                loss += float(log_probabilities[row.prompt.healing_ids].logsumexp(0))
            if not row.stop_reason:
                self._record(row, token_ids[index], loss)
        self.on_step()
        is_finished = [bool(row.stop_reason) for row in self.rows]
        self._has_stopped_all = self._is_restart_cheaper(sum(is_finished), input_ids.size(1))
        return torch.tensor(is_finished, device=input_ids.device) | self._has_stopped_all

    def _is_restart_cheaper(self, finished: int, width: int) -> bool:
        """Tell whether to restart without the finished rows, which `generate` keeps computing."""
        if 4 * finished < len(self.rows):
            return False
        remaining = self.max_new_tokens - max(len(row.ids) for row in self.rows)
        return finished * remaining * _PREFILL_SPEEDUP > (len(self.rows) - finished) * width

    def _record(self, row: _Row, token_id: int, loss: float) -> None:
        row.ids.append(token_id)
        row.log_probability -= loss
        is_eos = token_id in self.eos_ids
        if is_eos or len(row.ids) == self.max_new_tokens:
            row.stop_reason = "eos" if is_eos else "length"
        text = row.decoder.step(None if is_eos else token_id, is_last=bool(row.stop_reason))
        if row.decoder.has_stopped:
            row.stop_reason = "stop"
        if self.on_token:
            self.on_token(Streamed(id=token_id, text=text, probability=math.exp(-loss)))
