"""Derive a model from a trained one of any kind: start from its files, and change what must change.

`check.api.verify_derived` then proves the result against the base.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers.core_model_loading import revert_weight_conversion

from pipelines.models import auto_tokenizer, files, loading, tables, token_ids
from pipelines.models.base_model import BaseModel, ModelSummary
from pipelines.models.device import explain_out_of_memory
from pipelines.models.quiet import explain_loading_errors, quiet_transformers
from tokenizer_training.editing.vocabulary import add_pad_token, needs_pad_token
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import path_exists
from tokenizer_training.store.folders import write_json


def inspect_base(location: str, tokenizer: HFTokenizer) -> BaseModel:
    """Describe a model from its configuration alone, without loading or downloading its weights."""
    with explain_loading_errors(location, "a model"):
        config = loading.load_config(location)
        model, text_config = loading.without_weights(config), config.get_text_config(decoder=True)
        found = tables.get_tables(model, tables.find_tables(config))
    if not (embeddings := [table for table in found if table[0].numel() > 1]):
        raise UserError(f"{location} is a {type(model).__name__}, which has no token embeddings.")
    # An embedding model may be built on a causal one. Training it as that would move its vectors.
    is_causal = loading.is_causal(config) and not files.find_file(location, files.MODULES_FILE)
    keeps_pre_tokenizer = auto_tokenizer.honours_generic_class(config)
    tokenizer = auto_tokenizer.as_in_transformers(location, tokenizer, not keeps_pre_tokenizer)
    max_length = None if is_causal else tokenizer.max_length
    summary = ModelSummary(
        name=tokenizer.name,
        hub_id=None if path_exists(location) else location,
        architecture=type(model).__name__,
        is_causal=is_causal,
        is_encoder_decoder=config.is_encoder_decoder,
        parameters=model.num_parameters(),
        layers=getattr(text_config, "num_hidden_layers", 1),
        heads=getattr(text_config, "num_attention_heads", 1),
        width=embeddings[0].size(1),
        context=max_length or loading.context_length(model),
        embedding_rows=tables.count_rows(config),
        parameters_per_row=sum(table[0].numel() for table in found),
        dtype=str(config.dtype or torch.float32).removeprefix("torch."),
    )
    # Gemma 3n takes the ids past an offset for audio, and Mllama has rows past its vocabulary.
    has_other_ids = "vocab_offset" in config.to_json_string(use_diff=False)
    # A sparse encoder's vector has a place for each id, and so has a module of word weights.
    kind = files.read_model_config(location, files.EMBEDDING_CONFIG_FILE).get("model_type")
    has_weights = any(name.endswith("WordWeights") for name in files.module_classes(location))
    has_other_ids = has_other_ids or has_weights or kind == "SparseEncoder"
    return BaseModel(
        location=location,
        summary=summary,
        tokenizer=_with_eos_of_model(tokenizer, text_config) if is_causal else tokenizer,
        keeps_pre_tokenizer=keeps_pre_tokenizer,
        can_grow=not has_other_ids and {*map(len, found)} == {summary.embedding_rows},
    )


def gets_pad_token(base: BaseModel) -> bool:
    """Return whether the model needs a pad token of its own, and gives the same output with one."""
    if not needs_pad_token(base.tokenizer):
        return False
    with explain_loading_errors(base.location, "a model"):
        config = loading.load_config(base.location)
        if not base.summary.is_causal:  # It may pool by the pad id, or start its decoder with it.
            return getattr(config.get_text_config(decoder=True), "pad_token_id", None) is None
        return _first_position(config) is None


def _first_position(config: Any) -> int | None:
    """Return the pad id of RoBERTa and its kin, which count positions from it."""
    modules = loading.without_weights(config).named_modules()
    ids = (getattr(module, "padding_idx", None) for name, module in modules if "position" in name)
    return next((i for i in ids if i is not None), None)


def ids_in_settings(base: BaseModel) -> set[int]:
    """Return the ids that the model's settings name, and those before one that must not move."""
    with explain_loading_errors(base.location, "a model"):
        config = loading.load_config(base.location)
        ids = [*token_ids.list_ids(config.to_dict()), *range(_first_position(config) or 0)]
    for name in _config_files(base):
        ids += token_ids.list_ids(files.read_model_config(base.location, name))
    return {i for i in ids if 0 <= i < base.summary.embedding_rows}


def _config_files(base: BaseModel) -> list[str]:
    carried = files.settings_files(base.location, with_model=True)
    return [name for name in carried if name.endswith("config.json")]


def _with_eos_of_model(tokenizer: HFTokenizer, config: Any) -> HFTokenizer:
    """Give the tokenizer the EOS that joins documents, which some models name only in a config."""
    eos_id = getattr(config, "eos_token_id", None)
    eos_id = eos_id[0] if eos_id and isinstance(eos_id, list) else eos_id
    token = tokenizer.backend.id_to_token(eos_id) if isinstance(eos_id, int) else None
    if "eos" in tokenizer.roles or token is None:
        return tokenizer
    return replace(tokenizer, roles={**tokenizer.roles, "eos": token})


@explain_out_of_memory()
def load_base(base: BaseModel, dtype: torch.dtype | str) -> Any:
    """Load the model, and give it embeddings for the new tokens, if there are any."""
    load = loading.load_model if base.summary.is_causal else loading.load_weights
    model: Any = load(base.location, dtype)
    if base.new_pieces:
        rows = base.embedding_rows(len(base.new_pieces))
        # A model that reads sound or images only writes tokens. Rows like their pieces' would
        # take probability from those, and change what beam search finds.
        only_writes = model.config.is_encoder_decoder and model.main_input_name != "input_ids"
        pieces = [[]] * len(base.new_pieces) if only_writes else base.new_pieces
        tables.add_rows(model, rows, base.tokenizer.vocab_size, pieces)
        if not _takes_new_id_as_any_other(model, base.tokenizer):
            raise base.fixed_ids_error()
    return model


@torch.no_grad()
def _takes_new_id_as_any_other(model: Any, tokenizer: HFTokenizer) -> bool:
    """Give a new id the rows of an old one, and see whether the model tells the two apart.

    An older CLIP does, because it takes a text's highest id for its end.
    """
    before, after = tokenizer.added_around_text
    new_id, old_id = tokenizer.vocab_size, tokenizer.vocab_size // 2
    found = tables.get_tables(model, tables.find_tables(model.config))
    kept = [table[new_id].clone() for table in found]
    for table in found:
        table[new_id] = table[old_id]
    outputs = []
    with suppress(loading.NeedsOtherInputError):
        for token_id in (old_id, new_id):
            outputs.append(loading.run_on_text(model, [*before, token_id, *after]))
    for table, row in zip(found, kept, strict=True):
        table[new_id] = row
    return not outputs or (len(outputs) == 2 and outputs[0].allclose(outputs[1], atol=1e-4))


def save_derived(model: Any, tokenizer: HFTokenizer, base: BaseModel, folder: Path) -> None:
    """Save the base's files, with this model's weights and this tokenizer's vocabulary."""
    pad_id = None
    if base.new_pieces and gets_pad_token(base):  # No text has it, so training had no use for it.
        size, tokenizer = tokenizer.vocab_size, add_pad_token(tokenizer)
        rows = base.embedding_rows(tokenizer.vocab_size - base.tokenizer.vocab_size)
        tables.add_rows(model, rows, size, [[]] * (tokenizer.vocab_size - size))
        pad_id = tokenizer.role_id("pad")
    _save_weights(model, base, folder)
    carried = files.settings_files(base.location, with_model=True)
    files.copy_files(carried | files.license_files(base.location), folder)
    auto_tokenizer.save_derived_tokenizer(tokenizer, base.location, folder)

    changes: dict[token_ids.KeyPath, Any] = {}
    if base.old_ids:
        for name in _config_files(base):
            stored = files.read_model_config(base.location, name)
            _update_json(folder / name, token_ids.renumber(stored, base.old_ids))
        with quiet_transformers():  # The file may leave an id to its class's default.
            changes = token_ids.renumber(loading.load_config(base.location).to_dict(), base.old_ids)
    if (rows := tables.count_rows(model.config)) != base.summary.embedding_rows:
        changes |= dict.fromkeys(tables.size_keys(model.config), rows)
    if pad_id is not None:
        changes[("pad_token_id",)] = pad_id
        if "text_config" in model.config.sub_configs:
            changes[("text_config", "pad_token_id")] = pad_id
        _update_json(folder / files.GENERATION_CONFIG_FILE, {("pad_token_id",): pad_id})
    _update_json(folder / files.MODEL_CONFIG_FILE, changes)
    if base.summary.is_causal:
        loading.save_presets(model, tokenizer, folder, tokenizer.role_id("pad"))


def _update_json(path: Path, changes: dict[token_ids.KeyPath, Any]) -> None:
    if changes and (content := files.read_model_config(str(path.parent), path.name)):
        for (*parents, key), value in changes.items():
            owner = content
            for name in parents:
                owner[name] = owner.get(name) or {}
                owner = owner[name]
            owner[key] = value
        write_json(path, content)


def _without_rounding(value: torch.Tensor, stored: torch.Tensor) -> torch.Tensor:
    """Put back each unchanged element of a tensor that was loaded with less than its precision."""
    if torch.promote_types(value.dtype, stored.dtype) == value.dtype:
        return value
    rounded, value = stored.to(value.dtype), value.to(stored.dtype)
    old = value[*map(slice, stored.shape)]
    old.copy_(stored.where(old == rounded, old))
    return value


def _save_weights(model: Any, base: BaseModel, folder: Path) -> None:
    """Write the base's checkpoint again, with each tensor's name, dtype and shard.

    A tensor that this class does not use stays too, such as BERT's pooler, since another may.
    """

    def plain(name: str) -> str:
        name = name.removeprefix(f"{model.base_model_prefix}.")
        return re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))

    state = revert_weight_conversion(model, model.state_dict())
    by_plain_name = {plain(name): tensor for name, tensor in state.items()}
    rows, shards = tables.count_rows(model.config), files.checkpoint_files(base.location)
    table_shapes = {(base.summary.embedding_rows, *rest) for rest in [(), (base.summary.width,)]}
    weight_map, total_size = dict[str, str](), 0
    unwritten, unused_shapes = {tensor.data_ptr(): name for name, tensor in state.items()}, set()
    for number, shard in enumerate(shards, 1):
        is_safetensors = shard.suffix == ".safetensors"
        tensors = (
            load_file(shard) if is_safetensors else torch.load(shard, "cpu", weights_only=True)
        )
        for name, stored in tensors.items():
            value = state.get(name, by_plain_name.get(plain(name)))
            is_table = (
                stored.shape in table_shapes if value is None else value.shape != stored.shape
            )
            if base.old_ids and is_table:
                dimension = stored.shape.index(base.summary.embedding_rows)
                stored = stored.index_select(dimension, torch.tensor(base.old_ids[:rows]))
            if value is None:
                unused_shapes.add(stored.shape)
                new_rows = rows, base.tokenizer.vocab_size, base.new_pieces
                value = tables.grow(stored, *new_rows) if stored.shape in table_shapes else stored
            else:
                unwritten.pop(value.data_ptr(), None)
                value = _without_rounding(value.cpu(), stored)
            tensors[name] = value.to(stored.dtype, memory_format=torch.contiguous_format, copy=True)
        part = f"-{number:05}-of-{len(shards):05}" if shards[1:] else ""
        save_file(tensors, folder / (file := f"model{part}.safetensors"), {"format": "pt"})
        weight_map |= dict.fromkeys(tensors, file)
        total_size += sum(tensor.nbytes for tensor in tensors.values())
    # Such a tensor was renamed in loading, so the checkpoint would keep its old value.
    lost = [name for name in unwritten.values() if state[name].shape in unused_shapes]
    if lost := [n for n in lost if base.summary.is_causal or not loading.is_in_head(model, n)]:
        raise UserError(
            f"The checkpoint of {base.summary.name} has another name for {lost[0]}. Load it and "
            "save it again with transformers, and give that folder."
        )
    if shards[1:]:
        index = {"metadata": {"total_size": total_size}, "weight_map": weight_map}
        write_json(folder / "model.safetensors.index.json", index)
