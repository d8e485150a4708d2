"""The loss, and an optimizer that joins Muon and AdamW.

`torch.optim.Muon` is not used, because it needs bf16, which many CPUs only emulate, and it
scales GPT-2's transposed matrices the wrong way round.
"""

from collections import defaultdict
from typing import Any

import torch
from torch.optim.adamw import adamw
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from pipelines.training.hardware import trains_in_cpu_bf16
from pipelines.training.plan import NEWTON_SCHULZ_STEPS, ContinuedPlan, Plan

_MOMENTUM, _BETAS = 0.9, (0.8, 0.95)
_VECTOR_LEARNING_RATE_SHARE = 0.5
# These are Keller Jordan's coefficients for the Newton-Schulz iteration.
_A, _B, _C = 3.4445, -4.7750, 2.0315


def causal_lm_loss(outputs: Any, targets: torch.Tensor, num_items_in_batch: Any) -> torch.Tensor:
    """Return a micro-batch's share of the mean cross-entropy. The targets are already shifted.

    A model's own loss would shift them again, or drop the last target of each window.
    """
    logits = outputs.logits.float().flatten(0, 1)
    nats = torch.nn.functional.cross_entropy(logits, targets.flatten(), reduction="sum")
    share: torch.Tensor = nats / num_items_in_batch
    return share


def hidden_linear_layers(model: PreTrainedModel) -> dict[str, Any]:
    """Return each linear layer but the output layer, by its name."""
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and module is not model.get_output_embeddings()
    }


class MuonAdamW(torch.optim.Optimizer):
    """Muon trains the hidden linear layers. AdamW trains all else, LoRA's matrices included."""

    def __init__(self, model: PreTrainedModel, plan: Plan) -> None:
        # Conv1D, which GPT-2 uses, is a linear layer whose weight is transposed.
        self._outputs_per_input = {
            module.weight: (
                module.nf / module.nx
                if isinstance(module, Conv1D)
                else module.out_features / module.in_features
            )
            for name, module in hidden_linear_layers(model).items()
            if ".lora_" not in name
        }
        is_bf16 = model.device.type == "cuda" or trains_in_cpu_bf16(plan, model.device)
        self._muon_dtype = torch.bfloat16 if is_bf16 else torch.float32
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        hidden = [parameter for parameter in trained if parameter in self._outputs_per_input]
        others = [parameter for parameter in trained if parameter not in self._outputs_per_input]
        vectors = [parameter for parameter in others if parameter.ndim < 2]
        lora = {parameter for name, parameter in model.named_parameters() if ".lora_" in name}
        embeddings = [p for p in others if p.ndim >= 2 and p not in lora]
        vector_rate = _VECTOR_LEARNING_RATE_SHARE * plan.adamw_learning_rate
        groups = [
            {"params": hidden, "lr": plan.muon_learning_rate, "muon": True},
            {"params": embeddings, "lr": plan.adamw_learning_rate},
            {"params": vectors, "lr": vector_rate, "weight_decay": 0.0},
        ]
        if isinstance(plan, ContinuedPlan):
            groups.append(
                {"params": [p for p in others if p in lora], "lr": plan.lora_learning_rate}
            )
        groups = [group for group in groups if group["params"]]
        super().__init__(groups, {"weight_decay": plan.weight_decay, "muon": False})
        # The state is made now, so that a checkpoint has somewhere to be loaded into.
        for parameter in hidden:
            self.state[parameter] = {"momentum": torch.zeros_like(parameter)}
        for parameter in others:
            self.state[parameter] = {
                "mean": torch.zeros_like(parameter),
                "square": torch.zeros_like(parameter),
                "step": torch.zeros((), device=parameter.device),
            }

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update each parameter that has a gradient."""
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            update = self._muon_update if group["muon"] else self._adamw_update
            update(parameters, group["lr"], group["weight_decay"])

    def _muon_update(self, parameters: list[Any], rate: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        for shape, matrices in by_shape.items():
            updates = matrices[0].new_empty(len(matrices), *shape)
            for matrix, update in zip(matrices, updates, strict=True):
                momentum = self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
                torch.lerp(matrix.grad, momentum, _MOMENTUM, out=update)
            updates = orthogonalize(updates, self._muon_dtype)
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * weight_decay)
                matrix.add_(update, alpha=-rate * max(1, self._outputs_per_input[matrix]) ** 0.5)

    def _adamw_update(self, parameters: list[Any], rate: float, weight_decay: float) -> None:
        states = [self.state[parameter] for parameter in parameters]
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=_BETAS[0],
            beta2=_BETAS[1],
            lr=rate,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )


def orthogonalize(matrices: torch.Tensor, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Bring the singular values of a stack of matrices near 1, by Newton-Schulz iteration."""
    is_tall = matrices.size(1) > matrices.size(2)
    x: torch.Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.to(dtype)
    for iteration in range(NEWTON_SCHULZ_STEPS):
        gram = x.mT @ x if is_tall else x @ x.mT
        if iteration == 0:
            # This bounds the largest singular value more closely, which saves iterations.
            bound = gram.norm(dim=(1, 2), keepdim=True) + 1e-12
            x, gram = x * bound.rsqrt(), gram / bound
        factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        factor.diagonal(dim1=1, dim2=2).add_(_A)
        x = x @ factor if is_tall else factor @ x
    return x.to(matrices.dtype)
