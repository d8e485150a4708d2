"""Load and run any model, and save a causal one as plain Hugging Face files."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    GenerationConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import BaseModelOutput

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.models.boundaries import Boundaries, find_boundaries
from pipelines.models.chat import end_of_turn_id
from pipelines.models.device import (
    best_device,
    explain_out_of_memory,
    inference_dtype,
    usable_threads,
)
from pipelines.models.presets import Settings, generation_fields, resolve_presets
from pipelines.models.prompts import LoadedModel
from pipelines.models.quiet import explain_loading_errors, quiet_transformers
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.copies import roles_to_save, save_with_roles
from tokenizer_training.loading.hugging_face import HFTokenizer

_CAUSAL_ENDINGS = "CausalLM", "LMHeadModel", "ConditionalGeneration"


@explain_out_of_memory()
def load_model(location: str, dtype: Any = None) -> PreTrainedModel:
    """Load a model from a folder or the Hub, and refuse one whose scores would be wrong."""
    model = load_weights(location, dtype or inference_dtype(), as_causal=True)
    if _is_bidirectional(model.config):
        raise UserError(
            f"{location} is not a causal language model: it sees the tokens that it should predict."
        )
    torch.set_num_threads(usable_threads())
    ready: PreTrainedModel = model.to(best_device()).eval()
    return ready


def load_config(location: str) -> Any:
    """Load a model's configuration, and refuse that of a quantized one."""
    config = AutoConfig.from_pretrained(location, trust_remote_code=False)
    if getattr(config, "quantization_config", None):
        raise UserError(f"{location} is quantized. Give the model that it was made from.")
    return config


def is_causal(config: Any) -> bool:
    """Return whether a model predicts each token from those before it, with or without images."""
    (architecture, *_), kind = config.architectures or ["CausalLM"], type(config)
    has_head = kind in MODEL_FOR_CAUSAL_LM_MAPPING or kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    is_decoder = not (config.is_encoder_decoder or _is_bidirectional(config))
    return has_head and is_decoder and architecture.endswith(_CAUSAL_ENDINGS)


def _is_bidirectional(config: Any) -> bool:
    """BERT and XLNet have classes that predict the next token, though they attend both ways."""
    (architecture, *_) = config.architectures or [""]
    is_decoder = getattr(config, "is_decoder", True)
    is_encoder = not is_decoder and not architecture.endswith(("CausalLM", "LMHeadModel"))
    return is_encoder or getattr(config, "attn_type", None) == "bi"


def model_class(config: Any) -> Any:
    """Return the class that a model was saved from, which is the one that uses all its weights."""
    if config.architectures and hasattr(transformers, config.architectures[0]):
        return getattr(transformers, config.architectures[0])
    classes = MODEL_FOR_CAUSAL_LM_MAPPING if is_causal(config) else MODEL_MAPPING
    return classes[type(config)]


def without_weights(config: Any) -> Any:
    """Build a model whose tensors have shapes and no values."""
    with torch.device("meta"), quiet_transformers():
        return model_class(config)(copy.deepcopy(config))


def load_weights(location: str, dtype: Any, *, as_causal: bool = False) -> Any:
    """Load a model on the CPU, and refuse one of which some weights would be random."""
    kind = "a causal language model" if as_causal else "a model"
    with explain_loading_errors(location, kind):
        config = load_config(location)
        loader: Any = AutoModelForCausalLM
        if is_causal(config) or not as_causal:
            loader = model_class(config)
        model, info = loader.from_pretrained(
            location,
            config=config,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    missing = {*info["missing_keys"]}
    if not (as_causal or is_causal(config)):
        missing -= _fill_absent_head(model, missing)
    if random := sorted([*missing, *(key[0] for key in info["mismatched_keys"])]):
        raise UserError(
            f"The weights of {location} do not fit {kind} of its config.json: "
            f"{join_names(random, 2)} would be random."
        )
    return model


def is_in_head(model: Any, name: str) -> bool:
    """Return whether a tensor belongs to a model's pooler, or to the head for its task."""
    is_in_body = model.base_model is model or name.startswith(f"{model.base_model_prefix}.")
    return "pooler" in name or not is_in_body


@torch.no_grad()
def _fill_absent_head(model: Any, missing: set[str]) -> set[str]:
    """Give a head or a pooler that the checkpoint lacks fixed values, and return its tensors.

    Embedding models often name a class with a head that they do not ship. None is ever saved.
    """
    absent = {name for name in missing if is_in_head(model, name)}
    for tensor in map(model.state_dict().__getitem__, absent):
        tensor.copy_(torch.arange(tensor.numel()).sin().view_as(tensor) / 10)
    return absent


class NeedsOtherInputError(Exception):
    """A model cannot be run on token ids alone."""


@torch.no_grad()
def run_on_text(model: Any, ids: list[int]) -> torch.Tensor:
    """Return a model's main output for one text: its logits, its hidden states or its vector."""
    row = torch.tensor([ids], device=model.device)
    inputs: dict[str, Any] = {"input_ids": row, "attention_mask": torch.ones_like(row)}
    if model.config.is_encoder_decoder:
        if model.main_input_name != "input_ids":  # Its encoder takes sound or images.
            width = model.get_encoder().config.hidden_size
            states = (
                torch.linspace(-1, 1, 2 * width).view(1, 2, width).to(model.device, model.dtype)
            )
            inputs = {"encoder_outputs": BaseModelOutput(last_hidden_state=states)}
        inputs["decoder_input_ids"] = row
    try:
        with quiet_transformers(), explain_out_of_memory():
            if hasattr(model, "get_text_features"):
                output: torch.Tensor = model.get_text_features(**inputs).pooler_output
            else:
                output = model(**inputs)[0]
    except (ValueError, TypeError, AttributeError, IndexError, RuntimeError) as error:
        raise NeedsOtherInputError(str(error)) from None
    return output.float().cpu()


def load_with_tokenizer(location: str, tokenizer: HFTokenizer) -> LoadedModel:
    """Load a model for generation, without the sampling defaults that it came with."""
    loaded = with_tokenizer(model := load_model(location), tokenizer)
    # Its other settings would fill in what a preset leaves unset.
    model.generation_config = GenerationConfig(bos_token_id=model.generation_config.bos_token_id)
    return loaded


def with_tokenizer(model: Any, tokenizer: HFTokenizer) -> LoadedModel:
    """Pair a causal model with its tokenizer and its special ids."""
    rows = model.get_input_embeddings().num_embeddings
    boundaries = find_boundaries(model, tokenizer)
    eos_ids = _stop_ids(model, tokenizer, boundaries)
    return LoadedModel(model, tokenizer, context_length(model), boundaries, eos_ids, rows)


def save_model(model: PreTrainedModel, tokenizer: HFTokenizer, folder: Path) -> None:
    """Save a model that we pretrained, with its tokenizer and every preset."""
    bos_id = find_boundaries(model, tokenizer).start_id
    bos = tokenizer.backend.id_to_token(bos_id) or tokenizer.roles["eos"]
    # `pipeline` needs BOS for an empty prompt.
    roles = roles_to_save(tokenizer, {"bos": bos, "pad": tokenizer.roles.get("eos", bos)})
    pad_id = model.config.pad_token_id = tokenizer.backend.token_to_id(roles["pad"])
    model.generation_config = save_presets(model, tokenizer, folder, pad_id)[DEFAULT_PRESET]
    model.config.use_cache = True  # Trainer turns it off.
    with quiet_transformers():
        model.eval().save_pretrained(folder)
    save_with_roles(tokenizer, folder, roles, context_length(model))


def save_presets(
    model: Any, tokenizer: HFTokenizer, folder: Path, pad_id: int | None
) -> dict[str, GenerationConfig]:
    """Save each preset as a `GenerationConfig` for the model, and return them by their names."""
    boundaries = find_boundaries(model, tokenizer)
    bos_id, eos_ids = boundaries.start_id, _stop_ids(model, tokenizer, boundaries)
    # Unless the model names a length, `pipeline` asks for 256 tokens, and may overrun.
    length = context_length(model) // 2
    presets = {
        settings.preset: generation_config(settings, bos_id, eos_ids, length, pad_id)
        for settings in resolve_presets(list(load_presets()))
    }
    for name, preset in presets.items():
        preset.save_pretrained(folder, config_file_name=f"{name}.json")
    return presets


def _stop_ids(model: Any, tokenizer: HFTokenizer, boundaries: Boundaries) -> list[int]:
    """Return the ids that end a document or a turn, wherever the model names them."""
    ids = [boundaries.end_id]
    for config in (model.config.get_text_config(), model.generation_config):
        ids += np.ravel(getattr(config, "eos_token_id", None) or []).tolist()
    # A start token that the tokenizer does not add stood between the documents of pretraining.
    ids += [end_of_turn_id(tokenizer), None if boundaries.starts_windows else boundaries.start_id]
    rows = model.get_input_embeddings().num_embeddings
    return [i for i in dict.fromkeys(ids) if i is not None and i < rows]


def generation_config(
    settings: Settings,
    bos_id: int | None,
    eos_ids: list[int],
    new_tokens: int,
    pad_id: int | None = None,
) -> GenerationConfig:
    """Translate a preset's settings into a `GenerationConfig` for a model's special tokens."""
    return GenerationConfig(
        **generation_fields(settings),
        bos_token_id=bos_id,
        eos_token_id=eos_ids[0] if len(eos_ids) == 1 else eos_ids or None,
        pad_token_id=next(iter(eos_ids), bos_id) if pad_id is None else pad_id,
        max_new_tokens=new_tokens,
    )


def context_length(model: PreTrainedModel) -> int:
    """Return the most tokens that a model takes, or 1,024 for a recurrent one with no limit."""
    length = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)
    return int(length) if length and length > 0 else 1024
