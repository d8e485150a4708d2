"""Builds, saves and loads models. They are stock `transformers` models, which need none of this."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from safetensors import SafetensorError
from transformers import (
    AutoModelForCausalLM,
    GenerationConfig,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedModel,
)
from transformers.utils import logging

from model_configs import DEFAULT_PRESET, Shape, load_presets
from tokenizer_training.errors import UserError
from tokenizer_training.hub_errors import hub_errors_explained
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.training.saving import save_tokenizer


def best_device() -> torch.device:
    device: torch.device = PartialState().device
    return device


def build_model(
    shape: Shape, tokenizer: HuggingFaceCodec, dropout: float, seed: int = 0
) -> GPT2LMHeadModel:
    end = tokenizer.role_id("eos")
    config = GPT2Config(
        **asdict(shape),
        vocab_size=tokenizer.vocab_size,
        bos_token_id=end,
        eos_token_id=end,
        # The same function as the default, gelu_new, in one kernel instead of eight.
        activation_function="gelu_pytorch_tanh",
        resid_pdrop=dropout,
        embd_pdrop=dropout,
        # Dropout inside attention would rule out the fused kernel on a CPU.
        attn_pdrop=0.0,
    )
    torch.manual_seed(seed)
    model = GPT2LMHeadModel(config)
    # Unset, Trainer miscounts the targets, and the loss comes out too low.
    model.loss_type = "ForCausalLM"
    return model


def preset_config(
    preset: str, start: int | None, ends: list[int], new_tokens: int
) -> GenerationConfig:
    return GenerationConfig(
        **load_presets()[preset],
        bos_token_id=start,
        eos_token_id=ends[0] if len(ends) == 1 else ends or None,
        pad_token_id=next(iter(ends), start),
        max_new_tokens=new_tokens,
    )


def save_model(model: GPT2LMHeadModel, tokenizer: HuggingFaceCodec, folder: Path) -> None:
    """With its tokenizer and every preset."""
    context, (start, ends) = context_of(model), special_ids(model, tokenizer)
    # `pipeline` asks for 256 new tokens unless the model names a length, and crashes past its
    # context.
    presets = {name: preset_config(name, start, ends, context // 2) for name in load_presets()}
    model.generation_config = presets[DEFAULT_PRESET]
    model.config.use_cache = True  # Trainer turns it off.
    with _without_progress_bars():
        model.eval().save_pretrained(folder)
    for name, preset in presets.items():
        preset.save_pretrained(folder, config_file_name=f"{name}.json")
    roles = tokenizer.roles | {"bos": tokenizer.roles["eos"]}
    save_tokenizer(
        folder,
        tokenizer.tokenizer.to_str(pretty=True),
        roles,
        tokenizer.other_special_tokens,
        context,
    )


def load_model(location: str) -> PreTrainedModel:
    try:
        with _without_progress_bars(), hub_errors_explained(location, "model"):
            model: Any = AutoModelForCausalLM.from_pretrained(
                location, dtype=torch.float32, trust_remote_code=False
            )
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise UserError(
            f"{location} cannot be loaded as a causal language model: {cause}."
        ) from None
    if not getattr(model.config, "is_decoder", True) and not model.config.architectures[0].endswith(
        ("CausalLM", "LMHeadModel")
    ):
        raise UserError(
            f"{location} is not a causal language model: it sees the tokens that it should predict."
        )
    loaded: PreTrainedModel = model.to(best_device()).eval()
    return loaded


def context_of(model: PreTrainedModel) -> int:
    # Recurrent models have no limit of their own.
    return int(getattr(model.config, "max_position_embeddings", None) or 1024)


def special_ids(model: PreTrainedModel, tokenizer: HuggingFaceCodec) -> tuple[int, list[int]]:
    """The token that a document starts after, and those that end one."""
    named = getattr(model.config, "eos_token_id", None)
    named = tokenizer.role_id("eos") if named is None else named
    ends = [named] if isinstance(named, int) else list(named or [])
    start = getattr(model.config, "bos_token_id", None)
    if start is None and not ends:
        raise UserError(f"{tokenizer.name} has neither a BOS nor an EOS token to start text after.")
    return (ends[0] if start is None else start), ends


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """Stages print nothing."""
    were_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_on:
            logging.enable_progress_bar()
