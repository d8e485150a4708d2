"""Muon for the hidden matrices and AdamW for the rest, as one optimizer.

`torch.optim.Muon` works in bf16, which many CPUs only emulate, and scales GPT-2's transposed
matrices the wrong way round.
"""

from collections import defaultdict
from typing import Any

import torch
from torch.optim.adamw import adamw

from model_configs import Training

_MOMENTUM = 0.95
_BETAS = 0.9, 0.95
# Keller Jordan's coefficients for the Newton-Schulz iteration, and its number of steps.
_A, _B, _C, _ITERATIONS = 3.4445, -4.7750, 2.0315, 5


class MuonAdamW(torch.optim.Optimizer):
    def __init__(self, model: torch.nn.Module, training: Training) -> None:
        hidden: list[torch.Tensor] = []
        others: list[torch.Tensor] = []
        for name, parameter in model.named_parameters():
            (hidden if ".h." in name and parameter.ndim == 2 else others).append(parameter)
        groups = [
            {
                "params": hidden,
                "lr": training.muon_learning_rate,
                "weight_decay": training.weight_decay,
                "muon": True,
            },
            {
                "params": others,
                "lr": training.adamw_learning_rate,
                "weight_decay": 0.0,
                "muon": False,
            },
        ]
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (self._muon if group["muon"] else self._adamw)(group)

    def _muon(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            state = self.state[parameter]
            if not state:
                state["momentum"] = torch.zeros_like(parameter)
            state["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
            by_shape[parameter.shape].append(
                (parameter, parameter.grad.lerp(state["momentum"], _MOMENTUM))
            )
        for (inputs, outputs), pairs in by_shape.items():
            updates = orthogonalized(torch.stack([update for _, update in pairs]))
            for (parameter, _), update in zip(pairs, updates, strict=True):
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.add_(update, alpha=-group["lr"] * max(1, outputs / inputs) ** 0.5)

    def _adamw(self, group: dict[str, Any]) -> None:
        parameters = group["params"]
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["mean"], state["square"] = (
                    torch.zeros_like(parameter),
                    torch.zeros_like(parameter),
                )
                state["step"] = torch.zeros((), device=parameter.device)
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
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return (x.mT if is_tall else x).to(matrices.dtype)
