"""A network for the spin-density coefficients, inside the exact decay-angle dependence."""

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pol.diboson.constants import MIN_RECOIL
from coffea_pol.diboson.one_loop import apply_factors
from coffea_pol.diboson.pair import CHARGE, BosonPair
from coffea_pol.diboson.ratios import Order
from coffea_pol.diboson.spin_density import BLOCKS, ODD, decay_terms
from coffea_pol.learning.perceptron import Perceptron
from coffea_pol.learning.recipe_parts import NetworkShape

# One for each product of the two bosons' nine decay terms.
COEFFICIENTS = 81
# The most that an event's four ratios may add up to.
_LARGEST_SUM = 20


def inputs_of(pair: BosonPair) -> tuple[str, ...]:
    """List the features that the network reads."""
    return *pair.production, *pair.names.decay_1, *pair.names.decay_2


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


def _decay_terms(direction: Tensor, asymmetry: Tensor | float) -> Tensor:
    """Compute a boson's nine decay terms from its lepton's direction, (3, events)."""
    return torch.cat(decay_terms(direction.split(1), asymmetry))


def fold(pair: BosonPair, production: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Exchange the beams so that y ≥ 0, and then identical bosons so that cos Θ ≥ 0.

    Gives the folded production points, as columns, and −1 where each exchange was made.
    """
    mass, pt, rapidity, sqrt_s, cos, sin, cos_phi, sin_phi, *charge = production.split(1)
    beams = _sign(rapidity)
    bosons = _sign(cos * beams) if pair.is_identical else torch.ones_like(beams)
    angles = cos * beams * bosons, sin, cos_phi * bosons, sin_phi * beams * bosons
    return torch.cat([mass, pt, rapidity.abs(), sqrt_s, *angles, *charge]), beams, bosons


class SpinDensityNetwork(nn.Module):
    """Gives the four ratios. Beam, mirror and any boson symmetry hold by construction.

    For a negative pair it predicts the complex conjugate of the density. By CP symmetry that
    differs from the positive pair's only through the PDFs.
    """

    def __init__(self, pair: BosonPair, shape: NetworkShape, order: Order) -> None:
        super().__init__()
        self.pair = pair
        self.order = order
        # One-loop factors over TT's, for LL, LT and TL. Identical bosons give TL that of LT.
        self.factor_count = 2 if pair.is_identical else 3
        features, _ = self.perceptron_inputs(torch.ones(len(pair.production), 1))
        # After the coefficients: ln of the LL, LT and TL scales, and of those factors.
        self.perceptron = Perceptron(len(features), shape, COEFFICIENTS + 3 + self.factor_count)
        self.perceptron.start_at_zero()
        # (groups, coefficients): 1 where the coefficient belongs to the group.
        self.register_buffer("members", torch.eye(10)[:, _group_of_each_coefficient()])

    def perceptron_inputs(self, folded: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the perceptron's inputs, all even in Φ, and the one odd factor."""
        mass, pt, rapidity, sqrt_s, cos, sin, cos_phi, sin_phi, *charge = folded.split(1)
        boson_mass = self.pair.threshold / 2
        pt = pt * (pt >= MIN_RECOIL) * (self.order == "nlo")
        inverse_gamma = self.pair.threshold / mass
        beta = (1 - _square(inverse_gamma)).clamp(min=0).sqrt()
        mt = (_square(mass) + _square(pt)).sqrt()
        # The beams make this angle with the z axis. Φ enters only with its sine, so that the
        # result does not depend on Φ when there is no recoil.
        sin_tilt = pt / mt
        cos_tilt = mass / mt
        toward = sin_tilt * sin * cos_phi
        odd = sin_tilt * sin_phi
        along = cos_tilt * cos
        # 1 − β cos(angle) of each boson to each beam: the t- and u-channel propagators.
        alignments = torch.cat([along - toward, along + toward])
        propagators = 1 - beta * torch.cat([alignments, -alignments])
        # Transverse momenta of the bosons in the laboratory.
        lab_x = 0.5 * (pt + torch.cat([beta, -beta]) * mt * sin * cos_phi)
        lab_y = 0.5 * beta * mass * sin * sin_phi
        lab_pt2 = (_square(lab_x) + _square(lab_y)) / boson_mass**2
        transverse = 1 + lab_pt2
        # The forward peak has structure down to pT = M² / m, with M a boson's mass.
        forward = lab_pt2 + _square(boson_mass / mass)
        # The least m²/M² of each boson with the recoiling parton: small when they can align.
        collinear = (1 + 2 * pt / boson_mass * (transverse.sqrt() + lab_x / boson_mass)).clamp(
            min=1
        )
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
        slow = (pt > 0) / (2 + mass / pt.clamp(min=MIN_RECOIL)).log()
        angles = cos, sin, sin_tilt, sin_tilt * cos_phi, _square(odd), toward
        features = [logarithms, inverse_gamma, beta, *angles, rapidity, x_1, slow]
        if charge:
            # The charge decides which beam is more likely to give the up-type quark.
            features += [charge[0], charge[0] * rapidity, charge[0] * rapidity * cos]
        return torch.cat(features), odd

    def production(self, folded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Predict the spin density of folded points.

        Returns:
            The raw coefficients (81, events), the scale of each group (10, events), and ln of
            the one-loop factors (factor_count, events).
        """
        features, odd = self.perceptron_inputs(folded)
        sizes = [COEFFICIENTS, 3, self.factor_count]
        raw, log_scales, log_factors = self.perceptron(features).split(sizes)
        # States that fall with the mass need scales of their own.
        falling = _square(self.pair.threshold / folded[:1])
        one = torch.ones_like(falling)
        powers = one, falling, _square(falling)
        expected = 0.2 * torch.cat([powers[power] for power in self.pair.falloff])
        scales = torch.cat([expected * log_scales.exp(), one, one])
        return raw, torch.cat([scales, scales * odd]), log_factors

    def forward(self, inputs: Tensor) -> Tensor:
        """Map the features of `inputs_of`, (events, inputs), to the ratios, (events, 4)."""
        pair = self.pair
        production, decay_1, decay_2 = inputs.T.split([len(pair.production), 3, 3])
        folded, beams, bosons = fold(pair, production)
        raw, scales, log_factors = self.production(folded)

        # The decays follow the exchanges of `fold`.
        keep = (1 + bosons) / 2
        swap = (1 - bosons) / 2
        if pair.is_identical:
            decay_1, decay_2 = keep * decay_1 + swap * decay_2, keep * decay_2 + swap * decay_1
        turn = torch.cat([beams, beams, torch.ones_like(beams)])
        # Conjugating the density changes the sign of both asymmetries, and a W⁻ has the other sign.
        charge = production[CHARGE:] if pair.is_charged else 1.0
        first = _decay_terms(decay_1 * turn, pair.first.asymmetry)
        second = _decay_terms(decay_2 * turn, pair.second.asymmetry * charge)
        terms = (first[:, None] * second[None, :]).flatten(0, 1)
        even, odd = ((self.members @ (raw * terms)) * scales).split(5)
        parts = even + odd
        # These are squared amplitudes. Where one nearly vanishes the fit can cross zero, which
        # must give neither a negative weight nor a huge one.
        states = parts[:4].clamp(min=0) + 1e-20
        ratios = states / torch.maximum(parts.sum(0), states.sum(0) / _LARGEST_SUM)
        if self.order == "nlo":
            ll, *mixed = log_factors.exp().split(1)
            factors = torch.cat([ll, mixed[0], mixed[-1], torch.ones_like(ll)])
            ratios = apply_factors(ratios, factors)
        if not pair.is_identical:
            return ratios.T
        ll, lt, tl, tt = ratios.split(1)
        return torch.cat([ll, keep * lt + swap * tl, keep * tl + swap * lt, tt]).T
