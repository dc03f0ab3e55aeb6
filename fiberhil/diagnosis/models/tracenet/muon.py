"""Momentum with orthogonalized steps (Jordan et al., "Muon", 2024)."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.02
_NEWTON_SCHULZ, _ROUNDS = (3.4445, -4.7750, 2.0315), 5


class Muon(torch.optim.Optimizer):
    """Unlike torch's own, it takes convolutions and biases too, each as a matrix."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for parameter in group["params"]:
            momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
            momentum.lerp_(parameter.grad, 1 - _MOMENTUM)
            matrix = parameter.grad.lerp(momentum, _MOMENTUM).reshape(len(parameter), -1)
            scale = math.sqrt(max(len(matrix) / matrix.shape[1], 1)) if parameter.ndim > 1 else 1.0
            parameter.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            parameter.sub_(_orthogonal(matrix).reshape(parameter.shape), alpha=group["lr"] * scale)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    if len(matrix) == 1:
        return matrix
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
