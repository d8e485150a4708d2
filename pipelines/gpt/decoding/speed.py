"""This module measures how much text a model generates in a second."""

import time
from collections.abc import Sequence
from typing import Any

import torch
from transformers import GenerationConfig

from pipelines.gpt.model_files import bos_and_eos_ids, context_length, quiet_transformers
from tokenizer_training.loading.hugging_face import HFTokenizer

_NEW_TOKENS, _PROMPT_TOKENS = 40, 16


@torch.inference_mode()
def bytes_per_second(model: Any, tokenizer: HFTokenizer, texts: Sequence[str]) -> float | None:
    """Time one batch that continues the start of each text by sampling, and count what it wrote.

    Every model is given as many tokens and writes as many, so only their length can differ.
    """
    bos_id, eos_ids = bos_and_eos_ids(model, tokenizer)
    new_tokens = min(_NEW_TOKENS, context_length(model) // 2)
    rows = [[bos_id, *ids] for ids in tokenizer.encode(texts)]
    length = min(_PROMPT_TOKENS, context_length(model) - new_tokens, *map(len, rows))
    prompts = torch.tensor([row[:length] for row in rows], device=model.device)
    model.generation_config = GenerationConfig(do_sample=True, suppress_tokens=eos_ids or None)
    torch.manual_seed(0)
    for count in (2, new_tokens):  # The first call is slow, as it picks kernels.
        started = time.perf_counter()
        with quiet_transformers():
            ids = model.generate(
                prompts, attention_mask=torch.ones_like(prompts), max_new_tokens=count
            ).tolist()
        seconds = time.perf_counter() - started
    whole, given = tokenizer.decode(ids), tokenizer.decode(prompts.tolist())
    # A replacement character stands for a stray byte, and is no text.
    written, prompted = (len("".join(t).replace("\ufffd", "").encode()) for t in (whole, given))
    return (written - prompted) / seconds if written > prompted else None
