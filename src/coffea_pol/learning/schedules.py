"""Optimisers with their rules for the learning rate and for stopping."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from coffea_pol.learning.optimiser import Soap
from coffea_pol.learning.recipe_parts import Steps
from coffea_pol.zz.training.recipes import PaperTraining

_WARM_UP = 0.02


class Schedule(Protocol):
    rate: float

    def step(self, done: float) -> None:
        """`done` is the share of the longest training that this step completes."""

    def goes_on(self, validation_losses: Sequence[float]) -> bool: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


class FallingSoap:
    """SOAP for the matrices and Adam for the biases. The rate warms up, then falls to zero."""

    def __init__(self, network: nn.Module, training: Steps) -> None:
        self._parameters, self._peak = list(network.parameters()), training.learning_rate
        self._matrices = [Soap(p, training.weight_decay) for p in self._parameters if p.ndim == 2]
        self._biases = torch.optim.Adam([p for p in self._parameters if p.ndim == 1], fused=True)
        self.rate = 0.0

    def step(self, done: float) -> None:
        nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self.rate = self._peak * min(done / _WARM_UP, 1) * (1 - done)
        for matrix in self._matrices:
            matrix.step(self.rate)
        self._biases.param_groups[0]["lr"] = self.rate
        self._biases.step()

    def goes_on(self, validation_losses: Sequence[float]) -> bool:
        return True

    def state(self) -> dict[str, Any]:
        return {"matrices": [m.state for m in self._matrices], "biases": self._biases.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        for matrix, saved in zip(self._matrices, state["matrices"], strict=True):
            matrix.state = saved
        self._biases.load_state_dict(state["biases"])


class SteadyAdam:
    """The tt̄ paper's training."""

    def __init__(self, network: nn.Module, training: Steps) -> None:
        self.rate = training.learning_rate
        self._optimiser = torch.optim.AdamW(
            network.parameters(), self.rate, weight_decay=training.weight_decay, fused=True
        )

    def step(self, done: float) -> None:
        self._optimiser.step()

    def goes_on(self, validation_losses: Sequence[float]) -> bool:
        return True

    def state(self) -> dict[str, Any]:
        return self._optimiser.state_dict()

    def restore(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state)


class HalvingOnPlateau:
    """The ZZ paper's training (its Appendix C.1)."""

    def __init__(self, network: nn.Module, training: PaperTraining) -> None:
        options = {"lr": training.learning_rate, "weight_decay": training.weight_decay}
        self._optimiser = (
            torch.optim.AdamW(network.parameters(), fused=True, **options)
            if training.optimiser == "adamw"
            else torch.optim.RMSprop(network.parameters(), momentum=0.9, **options)
        )
        self._plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self._optimiser, factor=0.5, patience=training.halving_patience
        )
        self._patience, self.rate = training.patience, training.learning_rate

    def step(self, done: float) -> None:
        self.rate = self._optimiser.param_groups[0]["lr"]
        self._optimiser.step()

    def goes_on(self, validation_losses: Sequence[float]) -> bool:
        self._plateau.step(validation_losses[-1])
        return len(validation_losses) - 1 - int(np.argmin(validation_losses)) < self._patience

    def state(self) -> dict[str, Any]:
        return {"optimiser": self._optimiser.state_dict(), "plateau": self._plateau.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state["optimiser"])
        self._plateau.load_state_dict(state["plateau"])
