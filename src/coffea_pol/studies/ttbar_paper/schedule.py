"""The optimiser of the tt̄ paper."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from coffea_pol.learning.recipe_parts import TrainingSteps


class SteadyAdam:
    """A `Schedule` of Adam at one rate, for all the epochs."""

    def __init__(self, network: nn.Module, training: TrainingSteps) -> None:
        self.rate = training.learning_rate
        self._optimiser = torch.optim.AdamW(
            network.parameters(), self.rate, weight_decay=training.weight_decay, fused=True
        )

    def step(self, progress: float) -> None:
        """Update the weights."""
        self._optimiser.step()

    def goes_on(self, validation_losses: Sequence[float]) -> bool:
        """Never stop early."""
        return True

    def state(self) -> dict[str, Any]:
        """Return the optimiser's state."""
        return self._optimiser.state_dict()

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""
        self._optimiser.load_state_dict(state)
