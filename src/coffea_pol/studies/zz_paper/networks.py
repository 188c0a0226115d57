"""The three networks of the ZZ paper (its Sections 3.1 to 3.3), which predict r_LL alone."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from coffea_pol.core.errors import ConfigError
from coffea_pol.learning.recipe_parts import NetworkShape
from coffea_pol.studies.zz_paper.recipes import RatioNetworkRecipe
from coffea_pol.zz.observables import FEATURE_SETS

_MOMENTA = FEATURE_SETS["eq23"]
_DROPOUT = 0.1


def _dense(widths: Sequence[int]) -> nn.Module:
    """Build a dense ReLU network on the leptons' momenta, with these hidden layers."""
    # The inputs never change, so their statistics are averaged over all batches, not the last few.
    layers: list[nn.Module] = [nn.BatchNorm1d(len(_MOMENTA), momentum=None)]
    for inputs, outputs in itertools.pairwise([len(_MOMENTA), *widths]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1))


def _autoencoder(shape: NetworkShape) -> nn.Module:
    """Build a dense network whose width halves `depth` − 1 times, then doubles back."""
    narrowing = [shape.width >> step for step in range(shape.depth)]
    if not narrowing[-1]:
        raise ConfigError(f"a width of {shape.width} cannot be halved {shape.depth - 1} times")
    return _dense([*narrowing, *narrowing[-2::-1]])


def _embedding(inputs: int, width: int) -> nn.Module:
    """Build the layers that embed one lepton's features."""
    return nn.Sequential(
        nn.LayerNorm(inputs),
        nn.Linear(inputs, width),
        nn.GELU(),
        nn.Linear(width, width),
        nn.GELU(),
    )


class _EdgeConv(nn.Module):
    """An edge convolution over all 16 ordered pairs of the leptons."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2 * width, width),
            nn.LayerNorm(width),
            nn.GELU(),
            nn.Linear(width, width),
            nn.LayerNorm(width),
            nn.GELU(),
        )

    def forward(self, leptons: Tensor) -> Tensor:
        """Replace each lepton, of (events, 4, width), by the mean over its edges."""
        centres = leptons[:, :, None].expand(-1, -1, 4, -1)
        edges = torch.cat([centres, leptons[:, None] - centres], dim=-1)
        return self.layers(edges).mean(2)


class ParticleNet(nn.Module):
    """The paper's graph network: `depth` EdgeConv blocks after the Lorentz layer."""

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        width = shape.width
        self.invariants = _embedding(6, width)
        self.components = _embedding(4, width)
        self.blocks = nn.Sequential(*(_EdgeConv(width) for _ in range(shape.depth)))
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.GELU(), nn.Dropout(_DROPOUT), nn.Linear(width, 1)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Map the momenta and the two cos θ* to the target, (events, 1)."""
        flat, cos = inputs.split([len(_MOMENTA), 2], dim=1)
        momenta = flat.reshape(-1, 4, 4)
        # The two leptons of a boson are back to back in its rest frame.
        cos = torch.stack([cos, -cos], dim=2).reshape(-1, 4, 1)
        # In float32 the products of energetic leptons are mostly rounding.
        space, energy = momenta.double().split([3, 1], dim=2)
        products = energy * energy.transpose(1, 2) - space @ space.transpose(1, 2)
        size = (space * space).sum(2, keepdim=True).sqrt()
        invariants = torch.cat([cos, size.float(), products.float()], dim=2)
        leptons = self.invariants(invariants) + self.components(momenta)
        return self.head(self.blocks(leptons).mean(1))


class RatioNetwork(nn.Module):
    """Any of the paper's networks. Its `body` gives the recipe's target, and the whole r_LL."""

    def __init__(self, recipe: RatioNetworkRecipe) -> None:
        super().__init__()
        shape = recipe.network
        self.inputs = _MOMENTA
        self.logarithmic = recipe.training.target == "log1p"
        if recipe.architecture == "ffnn":
            self.body = _dense(shape.hidden_widths())
        elif recipe.architecture == "autoencoder":
            self.body = _autoencoder(shape)
        else:
            self.body = ParticleNet(shape)
            self.inputs = (*_MOMENTA, "cos_theta_star_1", "cos_theta_star_2")

    def target(self, ratio: Tensor) -> Tensor:
        """Turn r_LL into the target: Eq. 26, floored for the rare NLO event with r_LL ≤ −1."""
        return (1 + ratio.double()).clamp(min=1e-10).log().float() if self.logarithmic else ratio

    def ratio(self, target: Tensor) -> Tensor:
        """Turn the target back into r_LL."""
        return target.exp() - 1 if self.logarithmic else target

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (events, inputs) to r_LL, (events, 1)."""
        return self.ratio(self.body(inputs))
