"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each matrix's gradients.

Small networks fit smooth functions far more closely with it than with Adam, and torch has no
such optimiser that is quick on a CPU.
"""

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_PER_BASIS = 20


class Soap:
    """Optimises one weight matrix."""

    def __init__(self, weight: Tensor, weight_decay: float) -> None:
        self._weight, self._weight_decay = weight, weight_decay
        self._steps = 0
        self._mean, self._variance = torch.zeros_like(weight), torch.zeros_like(weight)
        self._covariances = [torch.zeros(size, size) for size in weight.shape]
        self._bases = [torch.eye(size) for size in weight.shape]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        gradient = self._weight.grad
        for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
            covariance.addmm_(side, side.T, beta=_MEMORY, alpha=1 - _MEMORY)
        if self._steps % _STEPS_PER_BASIS == 0:
            # Sorted by eigenvalue, so the variances keep their places from one basis to the next.
            self._bases = [torch.linalg.eigh(c.double())[1].float() for c in self._covariances]
        self._steps += 1
        left, right = self._bases
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._variance.lerp_((left.T @ gradient @ right).square(), 1 - _MEMORY)
        mean = left.T @ self._mean @ right / (1 - _MOMENTUM**self._steps)
        spread = (self._variance / (1 - _MEMORY**self._steps)).sqrt() + 1e-9
        update = left @ (mean / spread).clamp(-3, 3) @ right.T
        self._weight.mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate)
