"""Leading-order dilepton tt̄ events, with widths and spin correlations."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector
from coffea_pol.physics.pdf import GLUON, momentum_densities, pdf_grid
from coffea_pol.ttbar.constants import M_BOTTOM, Masses
from coffea_pol.ttbar.kinematics.amplitude import decay_weight, luminosities, spin_densities

# Rows of an event: t, b, W⁺, ℓ⁺, ν, then their antiparticles.
TOPS, QUARKS, LEPTONS, NEUTRINOS = [0, 5], [1, 6], [3, 8], [4, 9]
# The order of a parton table.
FINAL_STATE = QUARKS + LEPTONS + NEUTRINOS
_TRIALS = 2**16
_WIDTHS = 15
# Our PDFs have one scale. With the top's transverse mass as the scale, α_s² falls as its power
# 0.27, and two gluon densities near x = 0.07 fall about as fast.
_SCALE_POWER = 0.55


def _unweight(weights: Array, rng: np.random.Generator) -> Array:
    return weights > weights.max() * rng.random(len(weights))


def _virtual(count: int, mass: float, width: float, rng: np.random.Generator) -> Array:
    window = mass - _WIDTHS * width, mass + _WIDTHS * width
    return kin.breit_wigner(rng.random(count), mass, width, window)[0]


@kernel
def _production(tops: Array, leptons: Array, sqrt_s: float, grid: Array) -> Array:
    """(events, 2): g g and q q̄. With the tops in place of the leptons, spins are averaged."""
    weights, scratch = np.empty((len(tops), 2)), np.empty((2, grid.shape[1]))
    for i in range(len(tops)):
        top, antitop = as_vector(tops[i, 0]), as_vector(tops[i, 1])
        squared = spin_densities(top, antitop, as_vector(leptons[i, 0]), as_vector(leptons[i, 1]))
        gluons, quarks = luminosities(add(top, antitop), sqrt_s, grid, scratch)
        weights[i, 0], weights[i, 1] = gluons * squared[0], quarks * squared[1]
    return weights


@kernel
def _decay_weights(b: Array, lepton: Array, neutrino: Array) -> Array:
    weights = np.empty(len(b))
    for i in range(len(b)):
        weights[i] = decay_weight(as_vector(b[i]), as_vector(lepton[i]), as_vector(neutrino[i]))
    return weights


def _top_pairs(sqrt_s: float, masses: Masses, rng: np.random.Generator) -> tuple[Array, Array]:
    """Unweighted pairs, and the weight that they had with their spins averaged."""
    tops = _virtual(2 * _TRIALS, masses.top, masses.top_width, rng).reshape(2, -1)
    threshold = tops.sum(axis=0)
    mass = threshold * (1 - rng.random(_TRIALS)) ** (-1 / 3)
    possible = mass < sqrt_s
    tops, threshold, mass = tops[:, possible], threshold[possible], mass[possible]
    y_max = np.log(sqrt_s / mass)
    total = kin.along_beam(mass, y_max * rng.uniform(-1, 1, len(mass)))
    pairs = np.stack(kin.decay(total, kin.isotropic(rng, len(mass)), *tops), axis=1)
    averaged = _production(pairs, pairs, sqrt_s, pdf_grid()).sum(axis=1)
    # The flux, the phase space and the Jacobian of the mass leave one power of the momentum.
    measure = kin.breakup_momentum(mass, *tops) * y_max / threshold**3
    running = np.hypot(masses.top, kin.transverse_momenta(pairs[:, 0])) ** -_SCALE_POWER
    keep = _unweight(averaged * measure * running, rng)
    return pairs[keep], averaged[keep]


def _decays(top: Array, masses: Masses, rng: np.random.Generator) -> tuple[Array, Array]:
    """(events, 5, 4): t, b, W, ℓ, ν; and their weight, with the phase space."""
    count, top_mass = len(top), kin.masses(top)
    w_mass = _virtual(count, masses.w, masses.w_width, rng)
    b, w = kin.decay(top, kin.isotropic(rng, count), M_BOTTOM, w_mass)
    lepton, neutrino = kin.decay(w, kin.isotropic(rng, count), 0.0, 0.0)
    phase_space = kin.breakup_momentum(top_mass, M_BOTTOM, w_mass) / top_mass
    weight = _decay_weights(b, lepton, neutrino) * phase_space
    return np.stack([top, b, w, lepton, neutrino], axis=1), weight


def generate(
    count: int, sqrt_s: float, rng: np.random.Generator, masses: Masses = Masses(), reuse: int = 1
) -> Array:
    """Unweighted (events, 10, 4), in the rows named above.

    With `reuse`, that many decays of each top pair are tried: quicker, but events may share tops.
    """
    batches: list[Array] = []
    while sum(map(len, batches)) < count:
        tops, averaged = (np.repeat(x, reuse, axis=0) for x in _top_pairs(sqrt_s, masses, rng))
        (first, weight_1), (second, weight_2) = (_decays(tops[:, i], masses, rng) for i in (0, 1))
        events = np.concatenate([first, second], axis=1)
        correlated = _production(tops, events[:, LEPTONS].copy(), sqrt_s, pdf_grid()).sum(axis=1)
        batches.append(events[_unweight(weight_1 * weight_2 * correlated / averaged, rng)])
    return np.concatenate(batches)[:count]


def incoming_partons(events: Array, sqrt_s: float, rng: np.random.Generator) -> Array:
    """The PDG code of the parton along +z, with 0 for a gluon. The other is its antiparticle."""
    tops, leptons = events[:, TOPS].copy(), events[:, LEPTONS].copy()
    gluons, quarks = _production(tops, leptons, sqrt_s, pdf_grid()).T
    _, _, pz, energy = tops.sum(axis=1).T
    first, second = (momentum_densities((energy + sign * pz) / sqrt_s) for sign in (1, -1))
    shares = first * second[:, ::-1]
    shares[:, GLUON] = 0
    shares *= (quarks / shares.sum(axis=1))[:, None]
    shares[:, GLUON] = gluons
    running = shares.cumsum(axis=1)
    return (running < rng.random((len(events), 1)) * running[:, -1:]).sum(axis=1) - GLUON
