"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each matrix's gradients.

Small networks fit smooth functions far more closely with it than with Adam, and torch has no
such optimiser that is quick on a CPU.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_MEMORY = 0.99
_STEPS_PER_BASIS = 20


class Soap:
    """Optimises one weight matrix. `state` is all that a checkpoint needs."""

    def __init__(self, weight: Tensor, weight_decay: float) -> None:
        self._weight = weight
        self._weight_decay = weight_decay
        self.state: dict[str, Any] = {
            "steps": 0,
            "mean": torch.zeros_like(weight),
            "variance": torch.zeros_like(weight),
            "covariances": [weight.new_zeros(size, size) for size in weight.shape],
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Update the matrix from its gradient, at this learning rate."""
        gradient = self._weight.grad
        state = self.state
        for covariance, side in zip(state["covariances"], (gradient, gradient.T), strict=True):
            covariance.addmm_(side, side.T, beta=_MEMORY, alpha=1 - _MEMORY)
        if state["steps"] % _STEPS_PER_BASIS == 0:
            # Sorted by eigenvalue, so the variances keep their places from one basis to the next.
            state["bases"] = [
                torch.linalg.eigh(covariance.double()).eigenvectors.float()
                for covariance in state["covariances"]
            ]
        state["steps"] += 1
        left, right = state["bases"]
        state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        state["variance"].lerp_((left.T @ gradient @ right).square(), 1 - _MEMORY)
        mean = left.T @ state["mean"] @ right / (1 - _MOMENTUM ** state["steps"])
        spread = (state["variance"] / (1 - _MEMORY ** state["steps"])).sqrt() + 1e-9
        update = left @ (mean / spread).clamp(-3, 3) @ right.T
        self._weight.mul_(1 - rate * self._weight_decay).sub_(update, alpha=rate)
