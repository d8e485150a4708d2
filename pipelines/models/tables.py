"""Find, grow and trim the tensors that have a row for each token, in any architecture."""

import copy
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from pipelines.models import token_ids
from pipelines.models.loading import without_weights

_SIZE_ATTRIBUTES: dict[Any, str] = {
    torch.nn.Embedding: "num_embeddings",
    torch.nn.Linear: "out_features",
}


def count_rows(config: Any) -> int:
    """Return the number of ids that a model's configuration provides for."""
    return getattr(config.get_text_config(decoder=True), "vocab_size", None) or 0


def size_keys(config: Any) -> list[tuple[str, ...]]:
    """Return the path of each key of a configuration, or of one inside it, that counts the ids."""

    def find(values: dict[str, Any]) -> Iterator[tuple[str, ...]]:
        for key, value in values.items():
            if isinstance(value, dict):
                yield from ((key, *path) for path in find(value))
            elif "vocab_size" in str(key) and value == count_rows(config):
                yield (key,)

    return list(find(config.to_dict()))


def find_tables(config: Any) -> dict[str, int]:
    """Return each tensor that grows with the vocabulary, with the dimension in which it does."""
    larger = copy.deepcopy(config)
    _set_rows(larger, count_rows(config) + 1)
    before, after = (without_weights(each).state_dict() for each in (config, larger))
    return {
        name: dimension
        for name, tensor in before.items()
        for dimension, size in enumerate(tensor.shape)
        if size != after[name].shape[dimension]
    }


def get_tables(model: Any, tables: dict[str, int]) -> list[torch.Tensor]:
    """Return a view of each table with its ids first. Tied tables count once."""
    tensors = model.state_dict(keep_vars=True)
    dimensions = {tensors[name]: dimension for name, dimension in tables.items()}
    return [tensor.data.movedim(dimension, 0) for tensor, dimension in dimensions.items()]


@torch.no_grad()
def add_rows(model: Any, rows: int, first_id: int, pieces: Sequence[Sequence[int]]) -> None:
    """Give each of the model's tables so many rows, and start those of the new tokens."""
    tensors, old_rows = model.state_dict(keep_vars=True), count_rows(model.config)
    tables = {tensors[name]: dimension for name, dimension in find_tables(model.config).items()}
    for tensor, dimension in tables.items():
        grown = grow(tensor.data.movedim(dimension, 0), rows, first_id, pieces)
        tensor.data = grown.movedim(0, dimension).contiguous()
    _set_rows(model.config, rows)
    for module in model.modules():
        if getattr(module, "vocab_size", None) == old_rows:
            module.vocab_size = rows
        for layer_class, attribute in _SIZE_ATTRIBUTES.items():
            if isinstance(module, layer_class) and module.weight in tables:
                setattr(module, attribute, rows)


def trimmed_copy(model: Any, old_ids: list[int]) -> Any:
    """Return a model with only the rows of these ids. It shares the model's other weights."""
    config, state = copy.deepcopy(model.config), model.state_dict(keep_vars=True)
    index = torch.tensor(old_ids[: bisect_left(old_ids, count_rows(config))], device=model.device)
    trimmed = {}
    for name, dimension in find_tables(config).items():
        if (table := state[name]) not in trimmed:  # Tied tables stay tied.
            rows = table.data.index_select(dimension, index)
            trimmed[table] = (
                torch.nn.Parameter(rows) if isinstance(table, torch.nn.Parameter) else rows
            )
        state[name] = trimmed[table]
    _set_rows(config, len(index))
    _update(config, token_ids.renumber(config.to_dict(), old_ids))
    # Modules copy ids from the configuration when they are built, so they are built again.
    result = without_weights(config)
    result.load_state_dict(state, assign=True)
    for name, buffer in model.named_buffers(remove_duplicate=False):
        if name not in state:
            owner, _, attribute = name.rpartition(".")
            setattr(result.get_submodule(owner), attribute, buffer)
    if model.can_generate():
        generation = result.generation_config = copy.deepcopy(model.generation_config)
        _update(generation, token_ids.renumber(generation.to_dict(), old_ids))
    return result.eval()


def grow(
    table: torch.Tensor, rows: int, first_id: int, pieces: Sequence[Sequence[int]]
) -> torch.Tensor:
    """Start each new token's row as the mean of its pieces' rows, or of all if it has none."""

    def mean(selected: torch.Tensor) -> torch.Tensor:
        return selected.mean(0) if selected.is_floating_point() else selected[0]

    # Spare rows get it too, since random ones could outscore real tokens.
    overall = mean(table[:first_id])
    table = torch.cat([table, overall.expand(rows - len(table), *overall.shape)])
    for token_id, ids in enumerate(pieces, first_id):
        table[token_id] = mean(table[list(ids)]) if ids else overall
    return table


def _set_rows(config: Any, rows: int) -> None:
    _update(config, dict.fromkeys(size_keys(config), rows))


def _update(config: Any, changes: dict[token_ids.KeyPath, Any]) -> None:
    for (*parents, key), value in changes.items():
        owner = config
        for name in parents:
            owner = owner[name] if isinstance(owner, dict) else getattr(owner, name)
        if isinstance(owner, dict):
            owner[key] = value
        else:
            setattr(owner, key, value)
