"""The tt̄ paper's networks (its Sections III.2–III.5). Each gives the logit of one pairing."""

import itertools

import torch
from torch import Tensor, nn

from coffea_pol.ttbar.model_inputs.features import of_both
from coffea_pol.ttbar.training.data import PAPER_INPUTS
from coffea_pol.ttbar.training.recipes import PairingNetworkRecipe, PairingShape

_PARTICLES = 4
_HEADS = 4
_GEV = 0.01


def _dense(widths: list[int], dropout: float) -> nn.Sequential:
    hidden = [
        module
        for a, b in itertools.pairwise(widths)
        for module in (nn.Linear(a, b), nn.ReLU(), nn.BatchNorm1d(b), nn.Dropout(dropout))
    ]
    return nn.Sequential(*hidden, nn.Linear(widths[-1], 1))


def _dnn(inputs: int, shape: PairingShape) -> nn.Module:
    widths = [inputs, *[shape.width] * shape.depth]
    return nn.Sequential(nn.BatchNorm1d(inputs, affine=False), _dense(widths, shape.dropout))


class _Lstm(nn.Module):
    """Unrolled over the four particles, which exports to ONNX for any number of events."""

    def __init__(self, inputs: int, shape: PairingShape) -> None:
        super().__init__()
        widths = [inputs // _PARTICLES, *[shape.width] * shape.depth]
        self.cells = nn.ModuleList(nn.LSTMCell(a, b) for a, b in itertools.pairwise(widths))
        self.dropout = nn.Dropout(shape.dropout)
        self.head = _dense([shape.width, max(shape.width // 2, 1)], shape.dropout)

    def forward(self, inputs: Tensor) -> Tensor:
        sequence = list((inputs * _GEV).chunk(_PARTICLES, dim=1))
        for cell in self.cells:
            state = None
            for step, value in enumerate(sequence):
                state = cell(value, state)
                sequence[step] = self.dropout(state[0])
        return self.head(sequence[-1])


class _Attention(nn.Module):
    def __init__(self, inputs: int, shape: PairingShape) -> None:
        super().__init__()
        width = shape.width
        steps = itertools.pairwise([inputs // _PARTICLES, 8, width // 2, width])
        dense = [module for a, b in steps for module in (nn.Linear(a, b), nn.ReLU())]
        encoders = [
            nn.TransformerEncoderLayer(width, _HEADS, 2 * width, shape.dropout, batch_first=True)
            for _ in range(shape.depth)
        ]
        head = nn.Linear(_PARTICLES * width, 64), nn.ReLU(), nn.Linear(64, 1)
        self.layers = nn.Sequential(*dense[:-1], *encoders, nn.Flatten(), *head)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers((inputs * _GEV).unflatten(1, (_PARTICLES, -1)))


class _LorentzBoost(nn.Module):
    """Erdmann et al., arXiv:1812.09722: m sums of the particles, each in the frame of another."""

    def __init__(self, inputs: int, shape: PairingShape) -> None:
        super().__init__()
        count = shape.combinations
        self.mixing = nn.Parameter(torch.randn(2 * count, _PARTICLES + 1) / count)
        self.register_buffer("pairs", torch.triu_indices(count, count, 1))
        self.head = _dnn(5 * count + self.pairs.shape[1], shape)

    def forward(self, inputs: Tensor) -> Tensor:
        # MET is a fifth particle, with pz = E = 0. Events go last, where steps vectorise.
        particles = nn.functional.pad(inputs, (0, 2)).T.unflatten(0, (-1, 4)).transpose(0, 1)
        sums, frames = (self.mixing.abs() @ particles).chunk(2, dim=1)
        # MET can make a sum spacelike, and a frame needs a mass.
        mass, frame_mass = (
            (p[3].square() - p[:3].square().sum(0)).clamp(min=1).sqrt() for p in (sums, frames)
        )
        velocity = frames[:3] / frame_mass
        gamma, along = (1 + velocity.square().sum(0)).sqrt(), (velocity * sums[:3]).sum(0)
        energy = gamma * sums[3] - along
        p = sums[:3] + velocity * (along / (gamma + 1) - sums[3])
        pt = (p[:2].square().sum(0) + 1e-6).sqrt()
        unit = p / (pt.square() + p[2].square()).sqrt()
        first, second = (unit.index_select(1, rows) for rows in self.pairs)
        angles = (p[2] / pt).asinh(), torch.atan2(p[1], p[0]), (first * second).sum(0)
        return self.head(torch.cat([energy, pt, mass, *angles]).T.contiguous())


_BODIES = {"dnn": _dnn, "lstm": _Lstm, "attention": _Attention, "lbn": _LorentzBoost}
# Keeps the logit finite where both scores are 0 or 1.
MARGIN = 1e-7


class TwoScores(nn.Module):
    """Gives the logit of P = (f(a) + 1 − f(b)) / 2, then f(a) and f(b)."""

    def __init__(self, recipe: PairingNetworkRecipe) -> None:
        super().__init__()
        names = PAPER_INPUTS[recipe.inputs]
        self.inputs, self.width = of_both(names), len(names)
        self.body = _BODIES[recipe.architecture](len(names), recipe.network)

    def logits(self, inputs: Tensor) -> Tensor:
        return self.body(inputs.reshape(-1, self.width)).reshape(-1, 2)

    def loss(self, inputs: Tensor) -> Tensor:
        """Each event counts twice: with the label 1 for `a`, which is true, and 0 for `b`."""
        return nn.functional.softplus(self.logits(inputs) * inputs.new_tensor([-1, 1])).mean()

    def forward(self, inputs: Tensor) -> Tensor:
        logits = self.logits(inputs)
        a, b = (logits.sigmoid() + (-logits).sigmoid().flip(1) + MARGIN).log().split(1, dim=1)
        return torch.cat([a - b, logits.sigmoid()], dim=1)


class OneScore(TwoScores):
    """Sees only the pairing of the leading jet with the leading lepton."""

    def forward(self, inputs: Tensor) -> Tensor:
        a, b = inputs.chunk(2, dim=1)
        first, second = (x[:, 4:6].square().sum(1, keepdim=True) for x in (a, b))
        return (first - second).sign() * self.body(torch.where(first > second, a, b))

    def loss(self, inputs: Tensor) -> Tensor:
        return nn.functional.softplus(-self(inputs)).mean()


def paper_network(recipe: PairingNetworkRecipe) -> TwoScores:
    return (OneScore if recipe.scores == 1 else TwoScores)(recipe)
