"""Choose which weights of a trained model learn, and merge in what they learned."""

import copy
import statistics
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from pipelines.training.optimizer import hidden_linear_layers

_LORA_RANK = 16


class Adaptation:
    """A model that is prepared in place to train `all`, `lora` or `new-tokens` weights."""

    def __init__(self, model: PreTrainedModel, weights: str, new_ids: range, seed: int) -> None:
        self._model, self._lora = model, None
        model.requires_grad_(False)
        for part in _text_parts(model):
            part.requires_grad_(weights == "all")
        self._hook = model.register_forward_pre_hook(_before_forward, with_kwargs=True)
        if weights == "lora":
            from peft import LoraConfig, LoraModel

            config = LoraConfig(
                r=_LORA_RANK,
                lora_alpha=_LORA_RANK,
                target_modules=list(layers := _lora_targets(model)),
                fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
            )
            torch.manual_seed(seed)
            self._lora = LoraModel(model, config, "default")
        self._rows = NewRows(model, new_ids) if new_ids and weights != "all" else None
        if self._rows:
            model.add_module("new_rows", self._rows)
        for parameter in model.parameters():
            if parameter.requires_grad:  # A small update would round to nothing in bf16.
                parameter.data = parameter.data.float()

    def merge(self) -> None:
        """Turn the model back into a plain one of its architecture, with what it has learned."""
        self._hook.remove()
        if self._rows:
            self._rows.merge(self._model)
            del self._model.new_rows
        if self._lora:
            self._lora.merge_and_unload()


def _before_forward(model: Any, arguments: Any, keywords: dict[str, Any]) -> None:
    model.eval()  # Its own dropout draws from torch's generator, so a resumed run would differ.
    # Where EOS also pads, a model without a mask would warn that its input may be padded.
    ids = arguments[0] if arguments else keywords["input_ids"]
    keywords.setdefault("attention_mask", torch.ones_like(ids))
    # PEFT would cast each LoRA layer's input to float32, only for autocast to cast it back.
    for layer in model.modules():
        if hasattr(layer, "cast_input_dtype_enabled"):
            layer.cast_input_dtype_enabled = not torch.is_autocast_enabled(ids.device.type)


def _text_parts(model: Any) -> list[torch.nn.Module]:
    """Leave out a vision or audio tower, whose weights would wait for gradients that never come."""
    is_text_only = model.config.get_text_config(decoder=True) is model.config
    return [model] if is_text_only else [model.get_decoder(), model.get_output_embeddings()]


def _lora_targets(model: PreTrainedModel) -> dict[str, Any]:
    """A Mamba mixer reads two layers' weights without calling them, so LoRA would not apply."""
    used = {module for part in _text_parts(model) for module in part.modules()}
    for mixer in [module for module in used if hasattr(module, "A_log")]:
        used -= {getattr(mixer, name, None) for name in ("out_proj", "dt_proj")}
    return {name: layer for name, layer in hidden_linear_layers(model).items() if layer in used}


def copy_before_training(model: Any, weights: str) -> Any:
    """Return a copy that shares with the model whichever weights will stay frozen."""
    shared = {} if weights == "all" else {id(weight): weight for weight in model.parameters()}
    return copy.deepcopy(model, shared)


def weight_scales(model: Any) -> tuple[float, float]:
    """Return the standard deviation of the embeddings, and the median one of the hidden layers."""
    hidden = statistics.median(
        layer.weight.float().std().item() for layer in _lora_targets(model).values()
    )
    tables = filter(None, [model.get_input_embeddings(), model.get_output_embeddings()])
    # One rate serves both tables, and must not overwhelm the smaller.
    return min(table.weight.float().std().item() for table in tables), hidden


class NewRows(torch.nn.Module):
    """A learned change to some rows of a frozen model's input and output embeddings.

    PEFT's trainable tokens copy the whole matrix and compute its whole gradient at every step.
    """

    def __init__(self, model: Any, ids: range) -> None:
        super().__init__()
        inputs = model.get_input_embeddings()
        outputs = model.get_output_embeddings()
        self._rows = slice(ids.start, ids.stop)
        self.input = torch.nn.Parameter(torch.zeros_like(inputs.weight[self._rows]))
        is_tied = outputs is None or outputs.weight is inputs.weight
        self.output = self.input if is_tied else torch.nn.Parameter(torch.zeros_like(self.input))
        self._hooks = [inputs.register_forward_hook(self._change_embeddings)]
        if outputs is not None:
            self._hooks.append(outputs.register_forward_hook(self._change_logits))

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
