"""The tt̄ paper's networks (its Sections III.2–III.5). Each gives the logit of one pairing."""

import itertools

import torch
from torch import Tensor, nn

from coffea_pol.studies.ttbar_paper.recipes import PairingNetworkRecipe, PairingShape
from coffea_pol.ttbar.model_inputs.features import of_both

_PARTICLES = 4
_HEADS = 4
# Brings momenta in GeV near 1, for the networks that do not normalise their inputs.
_PER_GEV = 0.01
# Keeps the logit finite where both scores are 0 or 1.
SCORE_MARGIN = 1e-7


def _dense(widths: list[int], dropout: float) -> nn.Sequential:
    """Build dense layers with batch normalisation and dropout, which end in one output."""
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [
            nn.Linear(inputs, outputs),
            nn.ReLU(),
            nn.BatchNorm1d(outputs),
            nn.Dropout(dropout),
        ]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1))


def _dnn(inputs: int, shape: PairingShape) -> nn.Module:
    """Build the paper's dense network, which normalises its inputs."""
    widths = [inputs, *shape.hidden_widths()]
    return nn.Sequential(nn.BatchNorm1d(inputs, affine=False), _dense(widths, shape.dropout))


class _Lstm(nn.Module):
    """An LSTM unrolled over the four particles, which exports to ONNX for any number of events."""

    def __init__(self, inputs: int, shape: PairingShape) -> None:
        super().__init__()
        widths = [inputs // _PARTICLES, *shape.hidden_widths()]
        self.cells = nn.ModuleList(nn.LSTMCell(*sizes) for sizes in itertools.pairwise(widths))
        self.dropout = nn.Dropout(shape.dropout)
        self.head = _dense([shape.width, max(shape.width // 2, 1)], shape.dropout)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (pairings, inputs) to their logits."""
        sequence = list((inputs * _PER_GEV).chunk(_PARTICLES, dim=1))
        for cell in self.cells:
            state = None
            for step, value in enumerate(sequence):
                state = cell(value, state)
                sequence[step] = self.dropout(state[0])
        return self.head(sequence[-1])


class _Attention(nn.Module):
    """Transformer encoders over the four particles, each embedded by the same dense layers."""

    def __init__(self, inputs: int, shape: PairingShape) -> None:
        super().__init__()
        width = shape.width
        embedding = [
            nn.Linear(inputs // _PARTICLES, 8),
            nn.ReLU(),
            nn.Linear(8, width // 2),
            nn.ReLU(),
            nn.Linear(width // 2, width),
        ]
        encoders = [
            nn.TransformerEncoderLayer(width, _HEADS, 2 * width, shape.dropout, batch_first=True)
            for _ in range(shape.depth)
        ]
        head = [nn.Flatten(), nn.Linear(_PARTICLES * width, 64), nn.ReLU(), nn.Linear(64, 1)]
        self.layers = nn.Sequential(*embedding, *encoders, *head)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (pairings, inputs) to their logits."""
        return self.layers((inputs * _PER_GEV).unflatten(1, (_PARTICLES, -1)))


def _floored_mass(momenta: Tensor) -> Tensor:
    """Compute masses of 1 GeV or more: MET can make a sum spacelike, and a frame needs a mass."""
    return (momenta[3].square() - momenta[:3].square().sum(0)).clamp(min=1).sqrt()


class _LorentzBoost(nn.Module):
    """Erdmann et al., arXiv:1812.09722: m sums of the particles, each in the frame of another."""

    def __init__(self, inputs: int, shape: PairingShape) -> None:
        super().__init__()
        count = shape.combinations
        self.mixing = nn.Parameter(torch.randn(2 * count, _PARTICLES + 1) / count)
        self.register_buffer("pairs", torch.triu_indices(count, count, 1))
        # E, pT, m, η and φ of each sum, and the cosine of the angle between each two.
        self.head = _dnn(5 * count + self.pairs.shape[1], shape)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (pairings, inputs) to their logits."""
        # MET is a fifth particle, with pz = E = 0. Events go last, where steps vectorise.
        particles = nn.functional.pad(inputs, (0, 2)).T.unflatten(0, (-1, 4)).transpose(0, 1)
        sums, frames = (self.mixing.abs() @ particles).chunk(2, dim=1)
        mass = _floored_mass(sums)
        frame_mass = _floored_mass(frames)
        gamma_beta = frames[:3] / frame_mass
        gamma = (1 + gamma_beta.square().sum(0)).sqrt()
        along = (gamma_beta * sums[:3]).sum(0)
        energy = gamma * sums[3] - along
        boosted = sums[:3] + gamma_beta * (along / (gamma + 1) - sums[3])
        pt = (boosted[:2].square().sum(0) + 1e-6).sqrt()
        direction = boosted / (pt.square() + boosted[2].square()).sqrt()
        first, second = (direction.index_select(1, rows) for rows in self.pairs)
        eta = (boosted[2] / pt).asinh()
        phi = torch.atan2(boosted[1], boosted[0])
        cosines = (first * second).sum(0)
        return self.head(torch.cat([energy, pt, mass, eta, phi, cosines]).T.contiguous())


_BODIES = {"dnn": _dnn, "lstm": _Lstm, "attention": _Attention, "lbn": _LorentzBoost}


class TwoScores(nn.Module):
    """A network whose `body` gives each of an event's two pairings a score, f(a) and f(b)."""

    def __init__(self, recipe: PairingNetworkRecipe) -> None:
        super().__init__()
        features = recipe.features()
        self.inputs = of_both(features)
        self.width = len(features)
        self.body = _BODIES[recipe.architecture](len(features), recipe.network)

    def logits(self, inputs: Tensor) -> Tensor:
        """Compute the logits of f(a) and f(b), (events, 2)."""
        return self.body(inputs.reshape(-1, self.width)).reshape(-1, 2)

    def loss(self, inputs: Tensor) -> Tensor:
        """Compute the cross-entropy, with the label 1 for `a`, which is true, and 0 for `b`."""
        return nn.functional.softplus(self.logits(inputs) * inputs.new_tensor([-1, 1])).mean()

    def forward(self, inputs: Tensor) -> Tensor:
        """Give the logit of P = (f(a) + 1 − f(b)) / 2, then f(a) and f(b)."""
        logits = self.logits(inputs)
        support = logits.sigmoid() + (-logits).sigmoid().flip(1) + SCORE_MARGIN
        log_a, log_b = support.log().split(1, dim=1)
        return torch.cat([log_a - log_b, logits.sigmoid()], dim=1)


def _first_lepton_pt2(pairing: Tensor) -> Tensor:
    """Compute pT² of the lepton that a pairing puts with the leading jet."""
    return pairing[:, 4:6].square().sum(1, keepdim=True)


class OneScore(TwoScores):
    """A network that sees only the pairing of the leading jet with the leading lepton."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Give the logit of pairing `a`."""
        pairing_a, pairing_b = inputs.chunk(2, dim=1)
        pt2_a = _first_lepton_pt2(pairing_a)
        pt2_b = _first_lepton_pt2(pairing_b)
        sign = (pt2_a - pt2_b).sign()
        return sign * self.body(torch.where(pt2_a > pt2_b, pairing_a, pairing_b))

    def loss(self, inputs: Tensor) -> Tensor:
        """Compute the cross-entropy of events whose true pairing is `a`."""
        return nn.functional.softplus(-self(inputs)).mean()


def paper_network(recipe: PairingNetworkRecipe) -> TwoScores:
    """Build the untrained network of a recipe."""
    return OneScore(recipe) if recipe.scores == 1 else TwoScores(recipe)
