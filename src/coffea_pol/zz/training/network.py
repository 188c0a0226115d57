"""A network for the spin-density coefficients, inside the exact decay-angle dependence."""

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.learning.perceptron import Perceptron
from coffea_pol.learning.recipe_parts import NetworkShape
from coffea_pol.zz.constants import M_Z, MIN_RECOIL, THRESHOLD
from coffea_pol.zz.observables import DECAY_1, DECAY_2
from coffea_pol.zz.one_loop import apply_factors
from coffea_pol.zz.ratios import PRODUCTION, Order
from coffea_pol.zz.spin_density import BLOCKS, ODD, decay_terms

INPUTS = (*PRODUCTION, *DECAY_1, *DECAY_2)
# One for each product of the two bosons' nine decay terms.
COEFFICIENTS = 81
# The most that an event's four ratios may add up to.
_LARGEST_SUM = 20


def _group_of_each_coefficient() -> np.ndarray:
    """Number the groups: 0–3 the states, 4 interference; 5 more if the sign follows sin Φ."""
    group = np.full((9, 9), 4)
    for state, block in enumerate(BLOCKS):
        group[block] = state
    return (group + 5 * (ODD[:, None] ^ ODD[None, :])).ravel()


def _square(values: Tensor) -> Tensor:
    """Square by multiplying, which onnxruntime does ten times faster than a power."""
    return values * values


def _sign(values: Tensor) -> Tensor:
    """Return −1 for negative values, and 1 for the others, zero included."""
    return 1 - 2 * (values < 0).float()


def _decay_terms(direction: Tensor) -> Tensor:
    """Compute a boson's nine decay terms from its lepton's direction, (3, events)."""
    return torch.cat(decay_terms(*direction.split(1)))


def fold(production: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Exchange the beams, then the bosons, so that y ≥ 0 and cos Θ ≥ 0.

    Gives the folded PRODUCTION rows, and −1 where each exchange was made.
    """
    m4l, pt, rapidity, sqrt_s, cos, sin, cos_phi, sin_phi = production.split(1)
    beams = _sign(rapidity)
    bosons = _sign(cos * beams)
    angles = cos.abs(), sin, cos_phi * bosons, sin_phi * beams * bosons
    return torch.cat([m4l, pt, rapidity.abs(), sqrt_s, *angles]), beams, bosons


class SpinDensityNetwork(nn.Module):
    """Gives the four ratios. Beam, boson and mirror symmetry hold by construction."""

    def __init__(self, shape: NetworkShape, order: Order) -> None:
        super().__init__()
        self.order = order
        features, _ = self.perceptron_inputs(torch.ones(len(PRODUCTION), 1))
        # After the coefficients: ln of the LL, LT and TL scales, and of two one-loop factors.
        self.perceptron = Perceptron(len(features), shape, COEFFICIENTS + 5)
        self.perceptron.start_at_zero()
        # (groups, coefficients): 1 where the coefficient belongs to the group.
        self.register_buffer("members", torch.eye(10)[:, _group_of_each_coefficient()])

    def perceptron_inputs(self, folded: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the perceptron's inputs, all even in Φ, and the one odd factor."""
        m4l, pt, rapidity, sqrt_s, cos, sin, cos_phi, sin_phi = folded.split(1)
        pt = pt * (pt >= MIN_RECOIL) * (self.order == "nlo")
        inverse_gamma = THRESHOLD / m4l
        beta = (1 - _square(inverse_gamma)).clamp(min=0).sqrt()
        mt = (_square(m4l) + _square(pt)).sqrt()
        # The beams make this angle with the z axis. Φ enters only with its sine, so that the
        # result does not depend on Φ when there is no recoil.
        sin_tilt = pt / mt
        cos_tilt = m4l / mt
        toward = sin_tilt * sin * cos_phi
        odd = sin_tilt * sin_phi
        along = cos_tilt * cos
        # 1 − β cos(angle) of each boson to each beam: the t- and u-channel propagators.
        alignments = torch.cat([along - toward, along + toward])
        propagators = 1 - beta * torch.cat([alignments, -alignments])
        # Transverse momenta of the bosons in the laboratory.
        lab_x = 0.5 * (pt + torch.cat([beta, -beta]) * mt * sin * cos_phi)
        lab_y = 0.5 * beta * m4l * sin * sin_phi
        lab_pt2 = (_square(lab_x) + _square(lab_y)) / M_Z**2
        transverse = 1 + lab_pt2
        # The forward peak has structure down to pT = M_Z² / m4l.
        forward = lab_pt2 + _square(M_Z / m4l)
        # The least m²/M_Z² of each boson with the recoiling parton: small when they can align.
        collinear = (1 + 2 * pt / M_Z * (transverse.sqrt() + lab_x / M_Z)).clamp(min=1)
        x_1 = mt * rapidity.exp() / sqrt_s
        logarithms = torch.cat(
            [
                inverse_gamma,
                propagators.clamp(min=1e-5),
                transverse,
                forward,
                collinear,
                x_1,
                1 + pt / 20,
            ]
        ).log()
        # The small-recoil limit is approached as 1 / ln(m/pT).
        slow = (pt > 0) / (2 + m4l / pt.clamp(min=MIN_RECOIL)).log()
        angles = cos, sin, sin_tilt, sin_tilt * cos_phi, _square(odd), toward
        return torch.cat([logarithms, inverse_gamma, beta, *angles, rapidity, x_1, slow]), odd

    def production(self, folded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Predict the spin density of folded points.

        Returns:
            The raw coefficients (81, events), the scale of each group (10, events), and ln of
            the one-loop factors (2, events).
        """
        features, odd = self.perceptron_inputs(folded)
        raw, log_scales, log_factors = self.perceptron(features).split([COEFFICIENTS, 3, 2])
        # At high energy LL falls as 1/m⁴ and LT as 1/m², so these have scales of their own.
        falling = _square(THRESHOLD / folded[:1])
        expected = 0.2 * torch.cat([_square(falling), falling, falling])
        scales = torch.cat([expected * log_scales.exp(), torch.ones_like(log_factors)])
        return raw, torch.cat([scales, scales * odd]), log_factors

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (events, INPUTS) to the ratios, (events, 4)."""
        production, decay_1, decay_2 = inputs.T.split([len(PRODUCTION), 3, 3])
        folded, beams, bosons = fold(production)
        raw, scales, log_factors = self.production(folded)

        # The decays follow the exchanges of `fold`.
        keep = (1 + bosons) / 2
        swap = (1 - bosons) / 2
        turn = torch.cat([beams, beams, torch.ones_like(beams)])
        first = _decay_terms((keep * decay_1 + swap * decay_2) * turn)
        second = _decay_terms((keep * decay_2 + swap * decay_1) * turn)
        terms = (first[:, None] * second[None, :]).flatten(0, 1)
        even, odd = ((self.members @ (raw * terms)) * scales).split(5)
        parts = even + odd
        # These are squared amplitudes. Where one nearly vanishes the fit can cross zero, which
        # must give neither a negative weight nor a huge one.
        states = parts[:4].clamp(min=0) + 1e-20
        ratios = states / torch.maximum(parts.sum(0), states.sum(0) / _LARGEST_SUM)
        if self.order == "nlo":
            ll, mixed = log_factors.exp().split(1)
            ratios = apply_factors(ratios, torch.cat([ll, mixed, mixed, torch.ones_like(ll)]))
        ll, lt, tl, tt = ratios.split(1)
        return torch.cat([ll, keep * lt + swap * tl, keep * tl + swap * lt, tt]).T
