"""The optimiser and the learning rate of the ZZ paper (its Appendix C.1)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from coffea_pol.studies.zz_paper.recipes import PlateauSteps


class HalvingOnPlateau:
    """A `Schedule` that halves the rate, and in the end stops, when the loss no longer falls."""

    def __init__(self, network: nn.Module, training: PlateauSteps) -> None:
        options = {"lr": training.learning_rate, "weight_decay": training.weight_decay}
        if training.optimiser == "adamw":
            self._optimiser = torch.optim.AdamW(network.parameters(), fused=True, **options)
        else:
            self._optimiser = torch.optim.RMSprop(network.parameters(), momentum=0.9, **options)
        self._plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self._optimiser, factor=0.5, patience=training.halving_patience
        )
        self._patience = training.patience
        self.rate = training.learning_rate

    def step(self, progress: float) -> None:
        """Update the weights at the present rate."""
        self.rate = self._optimiser.param_groups[0]["lr"]
        self._optimiser.step()

    def goes_on(self, validation_losses: Sequence[float]) -> bool:
        """Halve the rate on a plateau, and say whether there is patience for another epoch."""
        self._plateau.step(validation_losses[-1])
        epochs_since_best = len(validation_losses) - 1 - int(np.argmin(validation_losses))
        return epochs_since_best < self._patience

    def state(self) -> dict[str, Any]:
        """Return the state of the optimiser and of the plateau's count."""
        return {"optimiser": self._optimiser.state_dict(), "plateau": self._plateau.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""
        self._optimiser.load_state_dict(state["optimiser"])
        self._plateau.load_state_dict(state["plateau"])
