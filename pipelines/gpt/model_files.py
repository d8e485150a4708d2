"""Loads any causal model, ours or not, and refuses one whose figures would be wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
    GPT2LMHeadModel,
    PreTrainedModel,
)
from transformers.utils import logging

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.gpt.decoding.presets import Settings, generation_fields, resolve_presets
from pipelines.gpt.decoding.prompts import LoadedModel
from pipelines.gpt.device import best_device
from tokenizer_training.errors import UserError, explain_hub_errors, write_error
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.saving import save_tokenizer


def load_model(location: str) -> PreTrainedModel:
    try:
        with quiet_transformers(), explain_hub_errors(location, "model"):
            found: Any = AutoModelForCausalLM.from_pretrained(
                location,
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
            )
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise UserError(
            f"{location} cannot be loaded as a causal language model: {cause}."
        ) from None
    model, report = found
    if unfit := sorted([*report["missing_keys"], *(key[0] for key in report["mismatched_keys"])]):
        raise UserError(
            f"The weights of {location} do not fit a causal model of its config.json: "
            f"{join_names(unfit, 2)} would be random."
        )
    if not getattr(model.config, "is_decoder", True) and not model.config.architectures[0].endswith(
        ("CausalLM", "LMHeadModel")
    ):
        raise UserError(
            f"{location} is not a causal language model: it sees the tokens that it should predict."
        )
    loaded: PreTrainedModel = model.to(best_device()).eval()
    return loaded


def load_with_tokenizer(location: str, tokenizer: HFTokenizer) -> LoadedModel:
    model: Any = load_model(location)
    known = model.get_input_embeddings().num_embeddings
    # What a preset leaves unset would otherwise come from the model's own defaults.
    own_ends, model.generation_config = model.generation_config.eos_token_id, GenerationConfig()
    start, ends = bos_and_eos_ids(model, tokenizer)
    # A chat model may name the token that ends its turn only there.
    ends += [one for one in np.ravel(own_ends or []).tolist() if one < known and one not in ends]
    return LoadedModel(model, tokenizer, context_length(model), start, ends, known)


def convert_slow_tokenizer(location: str, name: str) -> HFTokenizer | None:
    """For a model that keeps its tokenizer in an older form than `tokenizer.json`."""
    try:
        with quiet_transformers():
            loaded: Any = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        backend = loaded.backend_tokenizer
    except (OSError, ValueError, AttributeError, ImportError, TypeError):
        return None
    # With no files at all, some classes make up a tokenizer of special tokens alone.
    if backend.get_vocab_size() <= len(backend.get_added_tokens_decoder()):
        return None
    roles = {role: getattr(loaded, f"{role}_token") for role in ("bos", "eos")}
    return HFTokenizer.of(name, backend, roles)


def generation_config(
    settings: Settings, start: int | None, ends: list[int], new_tokens: int
) -> GenerationConfig:
    return GenerationConfig(
        **generation_fields(settings),
        bos_token_id=start,
        eos_token_id=ends[0] if len(ends) == 1 else ends or None,
        pad_token_id=next(iter(ends), start),
        max_new_tokens=new_tokens,
    )


def save_model(model: GPT2LMHeadModel, tokenizer: HFTokenizer, folder: Path) -> None:
    """With its tokenizer and every preset."""
    context, (start, ends) = context_length(model), bos_and_eos_ids(model, tokenizer)
    # `pipeline` asks for 256 new tokens unless the model names a length, and crashes past its
    # context.
    presets = {
        one.preset: generation_config(one, start, ends, context // 2)
        for one in resolve_presets(list(load_presets()))
    }
    model.generation_config = presets[DEFAULT_PRESET]
    model.config.use_cache = True  # Trainer turns it off.
    try:
        with quiet_transformers():
            model.eval().save_pretrained(folder)
    except SafetensorError as error:
        raise write_error(folder.parent.parent, error) from None
    for name, preset in presets.items():
        preset.save_pretrained(folder, config_file_name=f"{name}.json")
    roles = tokenizer.roles | {"bos": tokenizer.roles["eos"]}
    save_tokenizer(
        folder,
        tokenizer.backend.to_str(pretty=True),
        roles,
        tokenizer.other_special_tokens,
        context,
    )


def context_length(model: PreTrainedModel) -> int:
    # Recurrent models have no limit of their own.
    return int(getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1024)


def bos_and_eos_ids(model: PreTrainedModel, tokenizer: HFTokenizer) -> tuple[int, list[int]]:
    """The token that a document starts after, and those that end one."""
    config = model.config.get_text_config()

    def known(named: int | list[int] | None) -> list[int]:
        # A config often keeps GPT-2's 50256 beside a smaller vocabulary.
        ids = [named] if isinstance(named, int) else named or []
        return [one for one in ids if 0 <= one < config.vocab_size]

    starts, ends = (
        known(getattr(config, f"{role}_token_id", None)) or known(tokenizer.role_id(role))
        for role in ("bos", "eos")
    )
    if not starts and not ends:
        raise UserError(f"{tokenizer.name} has neither a BOS nor an EOS token to start text after.")
    return (starts or ends)[0], ends


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Stages print nothing."""
    were_on = logging.is_progress_bar_enabled()
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # The report on unfit weights becomes our own message.
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if were_on:
            logging.enable_progress_bar()
