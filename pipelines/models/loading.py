"""Load and save any causal language model, as plain Hugging Face files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedModel,
)

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.models.base_model import find_file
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
from tokenizer_training.loading.copies import load_object, roles_to_save, save_with_roles
from tokenizer_training.loading.files import USUAL_NAMES
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.loading.sentencepiece_model import require_sentencepiece
from tokenizer_training.training.saving import TOKENIZER_FILE


@explain_out_of_memory()
def load_model(location: str, dtype: Any = None) -> PreTrainedModel:
    """Load a model from a folder or the Hub, and refuse one whose scores would be wrong."""
    model, _ = load_weights(
        location, AutoModelForCausalLM, "a causal language model", dtype or inference_dtype()
    )
    is_decoder = getattr(model.config, "is_decoder", True)
    if not is_decoder and not model.config.architectures[0].endswith(("CausalLM", "LMHeadModel")):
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


def load_weights(location: str, model_class: Any, kind: str, dtype: Any) -> tuple[Any, list[str]]:
    """Load a model, and return it with the names of the weights that it does not use."""
    with explain_loading_errors(location, kind):
        model, info = model_class.from_pretrained(
            location,
            config=load_config(location),
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    if missing := sorted([*info["missing_keys"], *(key[0] for key in info["mismatched_keys"])]):
        raise UserError(
            f"The weights of {location} do not fit {kind} of its config.json: "
            f"{join_names(missing, 2)} would be random."
        )
    return model, sorted(info["unexpected_keys"])


def load_with_tokenizer(location: str, tokenizer: HFTokenizer) -> LoadedModel:
    """Load a model for generation, without the sampling defaults that it came with."""
    model: Any = load_model(location)
    rows = model.get_input_embeddings().num_embeddings
    boundaries = find_boundaries(model, tokenizer)
    eos_ids = _stop_ids(model, tokenizer, boundaries)
    # Its other settings would fill in what a preset leaves unset.
    model.generation_config = GenerationConfig(bos_token_id=model.generation_config.bos_token_id)
    return LoadedModel(model, tokenizer, context_length(model), boundaries, eos_ids, rows)


def convert_slow_tokenizer(location: str, name: str) -> HFTokenizer:
    """Load the tokenizer of a model that keeps it in an older format than `tokenizer.json`."""
    with suppress(OSError, ValueError, AttributeError, ImportError, TypeError):
        with quiet_transformers():
            loaded: Any = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        backend = loaded.backend_tokenizer
        # With no files at all, some classes make up a tokenizer of special tokens alone.
        if backend.get_vocab_size() > len(backend.get_added_tokens_decoder()):
            return load_object(name, loaded)
    if any(find_file(location, file) for file in USUAL_NAMES if file.endswith(".model")):
        require_sentencepiece(f"The tokenizer of {location}")
    raise UserError(
        f"{location} has no {TOKENIZER_FILE}, nor a tokenizer that AutoTokenizer can convert. "
        "Save its tokenizer beside it."
    )


def save_model(model: PreTrainedModel, tokenizer: HFTokenizer, folder: Path) -> None:
    """Save a model that we pretrained, with its tokenizer and every preset."""
    bos_id = find_boundaries(model, tokenizer).start_id
    bos = tokenizer.backend.id_to_token(bos_id) or tokenizer.roles["eos"]
    # `pipeline` needs BOS for an empty prompt.
    roles = roles_to_save(tokenizer, {"bos": bos, "pad": tokenizer.roles.get("eos", bos)})
    pad_id = model.config.pad_token_id = tokenizer.backend.token_to_id(roles["pad"])
    model.generation_config = save_presets(model, tokenizer, folder, pad_id)[DEFAULT_PRESET]
    save_weights(model, folder)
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


def save_weights(model: PreTrainedModel, folder: Path) -> None:
    """Save a model's configuration, and its weights in as many files as they need."""
    model.config.use_cache = True  # Trainer turns it off.
    with quiet_transformers():
        model.eval().save_pretrained(folder)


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
    return int(getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1024)
