"""Muon for the hidden matrices and AdamW for the rest, as one optimizer.

`torch.optim.Muon` works in bf16, which many CPUs only emulate, and scales GPT-2's transposed
matrices the wrong way round.
"""

from collections import defaultdict
from typing import Any

import torch
from torch.optim.adamw import adamw

from pipelines.gpt.training.plan import ORTHOGONALIZING_ROUNDS, Plan

_MOMENTUM = 0.9
_BETAS = 0.8, 0.95
_VECTOR_RATE_SHARE = 0.5
_WARM_UP_SHARE, _DECAY_SHARE = 0.02, 0.6
# Keller Jordan's coefficients for the Newton-Schulz iteration.
_A, _B, _C = 3.4445, -4.7750, 2.0315


class MuonAdamW(torch.optim.Optimizer):
    def __init__(self, model: torch.nn.Module, plan: Plan) -> None:
        hidden: list[torch.nn.Parameter] = []
        tables: list[torch.nn.Parameter] = []
        vectors: list[torch.nn.Parameter] = []
        for name, parameter in model.named_parameters():
            matrices = hidden if ".h." in name else tables
            (vectors if parameter.ndim == 1 else matrices).append(parameter)
        groups = [
            {
                "params": hidden,
                "lr": plan.muon_learning_rate,
                "weight_decay": plan.weight_decay,
                "muon": True,
            },
            {"params": tables, "lr": plan.adamw_learning_rate, "weight_decay": plan.weight_decay},
            {"params": vectors, "lr": _VECTOR_RATE_SHARE * plan.adamw_learning_rate},
        ]
        super().__init__(groups, {"weight_decay": 0.0, "muon": False})
        # Made now, so that a checkpoint has somewhere to be loaded into.
        for parameter in hidden:
            self.state[parameter] = {"momentum": torch.zeros_like(parameter)}
        for parameter in (*tables, *vectors):
            self.state[parameter] = {
                "mean": torch.zeros_like(parameter),
                "square": torch.zeros_like(parameter),
                "step": torch.zeros((), device=parameter.device),
            }

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (self._muon if group["muon"] else self._adamw)(group)

    def _muon(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            by_shape[parameter.shape].append(parameter)
        for (inputs, outputs), parameters in by_shape.items():
            updates = parameters[0].new_empty(len(parameters), inputs, outputs)
            for parameter, update in zip(parameters, updates, strict=True):
                momentum = self.state[parameter]["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
                torch.lerp(parameter.grad, momentum, _MOMENTUM, out=update)
            for parameter, update in zip(parameters, orthogonalized(updates), strict=True):
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.add_(update, alpha=-group["lr"] * max(1, outputs / inputs) ** 0.5)

    def _adamw(self, group: dict[str, Any]) -> None:
        parameters = group["params"]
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
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


def orthogonalized(matrices: torch.Tensor) -> torch.Tensor:
    """A stack of matrices with their singular values brought near 1."""
    is_tall = matrices.size(1) > matrices.size(2)
    x: torch.Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for done in range(ORTHOGONALIZING_ROUNDS):
        gram = x.mT @ x if is_tall else x @ x.mT
        if not done:
            # A closer bound on the largest singular value than the norm above, so rounds are saved.
            bound = gram.norm(dim=(1, 2), keepdim=True) + 1e-12
            x, gram = x * bound.rsqrt(), gram / bound
        factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        factor.diagonal(dim1=1, dim2=2).add_(_A)
        x = x @ factor if is_tall else factor @ x
    return x.to(matrices.dtype)


def rate_factor(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a straight fall toward 0."""
    return min(1.0, (step + 1) / (_WARM_UP_SHARE * steps), (steps - step) / (_DECAY_SHARE * steps))
