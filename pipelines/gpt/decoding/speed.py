"""This module measures how much text a model generates in a second."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig
from transformers.generation.streamers import BaseStreamer

from pipelines.gpt.decoding.sampling import pad_left
from pipelines.gpt.device import explain_out_of_memory
from pipelines.gpt.model_files import bos_and_eos_ids, context_length
from pipelines.gpt.quiet import quiet_transformers
from tokenizer_training.loading.hugging_face import HFTokenizer

_NEW_TOKENS = 40


class _Clock(BaseStreamer):
    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, value: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


@torch.inference_mode()
@explain_out_of_memory()
def bytes_per_second(model: Any, tokenizer: HFTokenizer, prompts: Sequence[str]) -> float | None:
    """Sample a batch of continuations, and divide their bytes by the time that their steps took.

    Each step counts as the median one, which leaves out reading the prompts, and any hiccup.
    """
    bos_id, eos_ids = bos_and_eos_ids(model, tokenizer)
    steps = min(_NEW_TOKENS, context_length(model) // 2)
    rows = [[bos_id, *ids][: context_length(model) - steps] for ids in tokenizer.encode(prompts)]
    padded, mask = pad_left(rows, bos_id)
    width, clock = padded.size(1), _Clock()
    model.generation_config = GenerationConfig(
        do_sample=True, max_new_tokens=steps, suppress_tokens=eos_ids or None
    )
    torch.manual_seed(0)
    with quiet_transformers():
        ids = model.generate(
            padded.to(model.device), attention_mask=mask.to(model.device), streamer=clock
        )
    # A replacement character stands for a stray byte, and is no text.
    written = "".join(tokenizer.decode(ids[:, width:].tolist())).replace("\ufffd", "").encode()
    return len(written) / steps / float(np.median(np.diff(clock.times))) if written else None
