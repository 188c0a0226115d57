"""Optimisers with their rules for the learning rate and for stopping."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import nn

from coffea_pol.learning.optimiser import Soap
from coffea_pol.learning.recipe_parts import TrainingSteps

# The share of the training over which the rate rises.
_WARM_UP = 0.02


class Schedule(Protocol):
    """An optimiser with its rules. `rate` is the learning rate of the latest step."""

    rate: float

    def step(self, progress: float) -> None:
        """Update the weights. `progress` is the share of all epochs that this step completes."""

    def goes_on(self, validation_losses: Sequence[float]) -> bool:
        """Take note of an epoch's end, and say whether to train another."""

    def state(self) -> dict[str, Any]:
        """Return all that a checkpoint must hold."""

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""


class FallingSoap:
    """SOAP for the matrices and Adam for the biases. The rate warms up, then falls to zero."""

    def __init__(self, network: nn.Module, training: TrainingSteps) -> None:
        self._parameters = list(network.parameters())
        matrices = [parameter for parameter in self._parameters if parameter.ndim == 2]
        biases = [parameter for parameter in self._parameters if parameter.ndim == 1]
        self._soaps = [Soap(matrix, training.weight_decay) for matrix in matrices]
        self._adam = torch.optim.Adam(biases, fused=True)
        self._peak_rate = training.learning_rate
        self.rate = 0.0

    def step(self, progress: float) -> None:
        """Clip the gradient, and update the weights at the rate for this point of the training."""
        nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self.rate = self._peak_rate * min(progress / _WARM_UP, 1) * (1 - progress)
        for soap in self._soaps:
            soap.step(self.rate)
        self._adam.param_groups[0]["lr"] = self.rate
        self._adam.step()

    def goes_on(self, validation_losses: Sequence[float]) -> bool:
        """Never stop early, since the rate reaches zero only in the last epoch."""
        return True

    def state(self) -> dict[str, Any]:
        """Return the state of every optimiser."""
        return {"matrices": [soap.state for soap in self._soaps], "biases": self._adam.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""
        for soap, saved in zip(self._soaps, state["matrices"], strict=True):
            soap.state = saved
        self._adam.load_state_dict(state["biases"])
