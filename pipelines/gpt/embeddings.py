"""This module gives a model embeddings for new tokens, and lets those alone be trained."""

from collections.abc import Sequence
from typing import Any

import torch


@torch.no_grad()
def add_embeddings(model: Any, rows: int, first_id: int, pieces: Sequence[Sequence[int]]) -> None:
    """Start each new token's rows as the mean of its pieces' rows, or of all if it has none."""
    old_rows = len(model.get_input_embeddings().weight)
    config = model.config
    says_tied, outputs = (
        getattr(config, "tie_word_embeddings", False),
        model.get_output_embeddings(),
    )
    if says_tied and outputs and outputs.weight is not model.get_input_embeddings().weight:
        config.tie_word_embeddings = False  # Flan-T5's is wrong, and resizing would tie the two.
    model.resize_token_embeddings(rows, mean_resizing=False)
    if says_tied:
        config.tie_word_embeddings = True
    for table in _tables(model):
        # New padding would be random, and could then outscore real tokens.
        table[old_rows:] = mean = table[: min(old_rows, first_id)].mean(0)
        for token_id, ids in enumerate(pieces, first_id):
            table[token_id] = table[list(ids)].mean(0) if ids else mean


def _tables(model: Any) -> list[torch.Tensor]:
    """Return each distinct tensor with a row for every token. Tied ones count once."""
    layers = [model.get_input_embeddings(), model.get_output_embeddings()]
    return list(dict.fromkeys(p for layer in layers if layer for p in layer.parameters()))


def parameters_per_row(model: Any) -> int:
    """Count the parameters that belong to one token."""
    return sum(table[0].numel() for table in _tables(model))


class NewRows(torch.nn.Module):
    """This learns a change to some rows of a frozen model's input and output embeddings.

    PEFT's trainable tokens copy the whole matrix and compute its whole gradient at every step.
    """

    def __init__(self, model: Any, ids: range) -> None:
        super().__init__()
        inputs = model.get_input_embeddings()
        outputs = model.get_output_embeddings()
        self._rows = slice(ids.start, ids.stop)
        self.input = torch.nn.Parameter(torch.zeros_like(inputs.weight[self._rows]))
        is_tied = outputs.weight is inputs.weight
        self.output = self.input if is_tied else torch.nn.Parameter(torch.zeros_like(self.input))
        self._hooks = [
            inputs.register_forward_hook(self._change_embeddings),
            outputs.register_forward_hook(self._change_logits),
        ]

    def _change_embeddings(self, layer: Any, arguments: Any, embeddings: Any) -> Any:
        ids = arguments[0] - self._rows.start
        is_new = (ids >= 0) & (ids < len(self.input))
        change = torch.nn.functional.embedding(ids * is_new, self.input) * is_new[..., None]
        change = change * getattr(layer, "embed_scale", 1)  # Gemma's layer scales.
        return embeddings + change.to(embeddings.dtype)

    def _change_logits(self, _: Any, arguments: Any, logits: Any) -> None:
        logits[..., self._rows] += arguments[0] @ self.output.T.to(arguments[0].dtype)

    @torch.no_grad()
    def merge(self, model: Any) -> None:
        """Write the change into the model's own embeddings, and stop applying it."""
        for hook in self._hooks:
            hook.remove()
        model.get_input_embeddings().weight[self._rows] += self.input
        if self.output is not self.input:
            model.get_output_embeddings().weight[self._rows] += self.output
