"""Continues a prompt through `model.generate`, past the context window if need be."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel

from pipelines.gpt.model import context_of, preset_config, special_ids
from pipelines.results.models import Sample
from tokenizer_training.loading.hugging_face import HuggingFaceCodec

_ROWS_A_BATCH = 64


def draw_samples(
    model: PreTrainedModel,
    tokenizer: HuggingFaceCodec,
    prompt: str,
    preset: str,
    *,
    count: int,
    new_tokens: int,
    seed: int,
) -> Iterator[Sample]:
    start, ends = special_ids(model, tokenizer)
    (prompt_ids,) = tokenizer.encode([prompt])
    (decoded_prompt,) = tokenizer.decode([prompt_ids])
    # What a preset leaves unset would otherwise come from the model's own defaults.
    model.generation_config = GenerationConfig()
    torch.manual_seed(seed)
    for done in range(0, count, _ROWS_A_BATCH):
        rows = min(_ROWS_A_BATCH, count - done)
        for ids in _continued(model, prompt_ids or [start], preset, rows, new_tokens, start, ends):
            has_ended = ids[-1] in ends
            # Decoded with the prompt, as a decoder may treat its first token differently.
            (whole,) = tokenizer.decode([prompt_ids + ids[: len(ids) - has_ended]])
            text = whole[len(decoded_prompt) :]
            yield Sample(
                preset=preset, text=text, ids=ids, stop_reason="eos" if has_ended else "length"
            )


def _continued(
    model: Any,
    prompt: list[int],
    preset: str,
    rows: int,
    new_tokens: int,
    start: int,
    ends: list[int],
) -> list[list[int]]:
    context = context_of(model)
    made: list[list[int]] = [[] for _ in range(rows)]
    going = made
    while going and len(going[0]) < new_tokens:
        # Positions are absolute, so a full window cannot slide: it restarts from its last half.
        kept = context // 2 if len(prompt) + len(going[0]) >= context else context
        inputs = torch.tensor([(prompt + row)[-kept:] for row in going], device=model.device)
        room = min(context - inputs.size(1), new_tokens - len(going[0]))
        outputs = model.generate(
            inputs,
            attention_mask=torch.ones_like(inputs),
            generation_config=preset_config(preset, start, ends, room),
        )
        for row, new in zip(going, outputs[:, inputs.size(1) :].tolist(), strict=True):
            row += new[: next((i + 1 for i, token in enumerate(new) if token in ends), len(new))]
        going = [row for row in going if row[-1] not in ends]
    return made
