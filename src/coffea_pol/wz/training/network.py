"""The discriminant's network, and the loss that makes its outputs expectations."""

import torch
from torch import Tensor, nn

from coffea_pol.diboson.constants import STATES
from coffea_pol.diboson.training.on_events import deviance
from coffea_pol.learning.perceptron import Perceptron
from coffea_pol.learning.recipe_parts import NetworkShape
from coffea_pol.wz.training.labelled import SeenEvents
from coffea_pol.wz.visible import INPUTS

# The neutrino's share of the loss. It leaves most of the network to the ratios.
_PZ_WEIGHT = 0.01
# In a tenth of the events the expected r_LL is only a few times this.
_FLOOR = 0.001
# No event comes near these limits on the outputs' logarithms. They keep a strange one finite.
_LOG_LIMITS = (-15.0, 3.0)


class Discriminant(nn.Module):
    """Gives the expected ratios, and the mean and the spread of the neutrino's pz."""

    def __init__(self, perceptron: Perceptron) -> None:
        super().__init__()
        self.perceptron = perceptron

    @classmethod
    def fresh(cls, shape: NetworkShape, inputs: Tensor) -> "Discriminant":
        """Make an untrained network, standardised on these (events, INPUTS)."""
        perceptron = Perceptron(len(INPUTS) - 1, shape, len(STATES) + 2)
        perceptron.standardise(inputs.T[:-1])
        perceptron.start_at_zero()
        return cls(perceptron)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (events, INPUTS) to the task's outputs, (events, 6)."""
        features, pz_scale = inputs.T.split([len(INPUTS) - 1, 1])
        logarithms, pz = self.perceptron(features).split([len(STATES) + 1, 1])
        ratios, spread = logarithms.clamp(*_LOG_LIMITS).exp().split([len(STATES), 1])
        return torch.cat([ratios / len(STATES), pz * pz_scale, spread * pz_scale.abs()]).T


def loss(outputs: Tensor, ratios: Tensor, weight: Tensor, pz: Tensor, pz_scale: Tensor) -> Tensor:
    """Compute a loss that is least where each output is the mean of its truth, given the inputs.

    The spread's truth is the distance of the true pz from the expected one, in the mean square.
    """
    fitted, fitted_pz, spread = outputs.split([len(STATES), 1, 1], dim=1)
    squared_error = ((fitted_pz[:, 0] - pz) / pz_scale).square()
    variance = (spread[:, 0] / pz_scale).square()
    of_spread = variance - squared_error.detach() * variance.log()
    of_neutrino = (weight * (squared_error + of_spread / 4)).mean()
    return deviance(fitted, ratios, weight, _FLOOR) + _PZ_WEIGHT * of_neutrino


def tensors_of(events: SeenEvents) -> list[Tensor]:
    """Return the network's inputs, and then the further arguments of `loss`."""
    inputs, ratios, weight = map(torch.from_numpy, events.training_columns(INPUTS, STATES))
    return [inputs, ratios, weight, torch.tensor(events.nu_pz).float(), inputs[:, -1].clone()]
