"""Momentum with orthogonalized steps (Jordan et al., "Muon", 2024)."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from fiberhil.diagnosis.models.devices import has_bfloat16

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.02
# The paper's polynomial, and how often it is applied. It brings every singular value near 1, also in bfloat16.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5


class Muon(torch.optim.Optimizer):
    """The Muon optimizer. Unlike torch's own, it also takes convolutions and biases, and treats each as a matrix.

    Matrices of one shape are orthogonalized together. The learning rate is a tensor on the parameters' device, so
    that a step can be captured as a CUDA graph.
    """

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        parameters = list(parameters)
        device = parameters[0].device
        super().__init__(parameters, {"lr": torch.full((), learning_rate, device=device)})
        self._dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        self._by_shape: dict[torch.Size, list[Tensor]] = {}
        for parameter in parameters:
            self._by_shape.setdefault(parameter.shape, []).append(parameter)
            self.state[parameter]["momentum"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate = self.param_groups[0]["lr"]
        kept_share = 1 - rate * _WEIGHT_DECAY
        for shape, parameters in self._by_shape.items():
            matrices = torch.stack([self._direction(parameter) for parameter in parameters])
            _, rows, columns = matrices.shape
            scale = math.sqrt(max(rows / columns, 1)) if len(shape) > 1 else 1.0
            changes = _orthogonal(matrices, self._dtype).float() * (rate * scale)
            for parameter, change in zip(parameters, changes, strict=True):
                parameter.mul_(kept_share).sub_(change.reshape(shape))

    def _direction(self, parameter: Any) -> Tensor:
        """Update a parameter's momentum, and return its gradient with Nesterov's momentum as a matrix."""
        momentum = self.state[parameter]["momentum"]
        momentum.lerp_(parameter.grad, 1 - _MOMENTUM)
        return parameter.grad.lerp(momentum, _MOMENTUM).reshape(len(parameter), -1)


def _orthogonal(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Return nearly orthogonal matrices, by Newton-Schulz iteration. Both shapes are (matrices, rows, columns)."""
    _, rows, columns = matrices.shape
    if rows > columns:
        return _orthogonal(matrices.mT, dtype).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    if rows == 1:
        return matrices
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices.to(dtype)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
    return matrices
