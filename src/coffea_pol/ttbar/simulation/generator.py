"""Leading-order dilepton tt̄ events, with widths, and with spin correlations or without."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector
from coffea_pol.physics.pdf import GLUON, momentum_densities, pdf_grid
from coffea_pol.ttbar.constants import M_BOTTOM, Masses
from coffea_pol.ttbar.kinematics.amplitude import decay_weight, luminosities, spin_densities

# Rows of an event: t, b, W⁺, ℓ⁺, ν, then their antiparticles.
TOPS = [0, 5]
QUARKS = [1, 6]
LEPTONS = [3, 8]
NEUTRINOS = [4, 9]
# The order of a parton table.
FINAL_STATE = QUARKS + LEPTONS + NEUTRINOS
_TRIALS = 2**16
# Virtual masses stay within this many widths of their poles.
_WIDTHS = 15
# Our PDFs have one scale. With the top's transverse mass as the scale, α_s² falls as its power
# 0.27, and two gluon densities near x = 0.07 fall about as fast.
_SCALE_POWER = 0.55


def _unweight(weights: Array, rng: np.random.Generator) -> Array:
    """Return a mask that keeps each trial with a probability in proportion to its weight."""
    return weights > weights.max() * rng.random(len(weights))


def _virtual_masses(count: int, mass: float, width: float, rng: np.random.Generator) -> Array:
    """Draw masses from a Breit–Wigner shape, in GeV."""
    window = mass - _WIDTHS * width, mass + _WIDTHS * width
    return kin.breit_wigner(rng.random(count), mass, width, window)[0]


@kernel
def _production(tops: Array, leptons: Array, sqrt_s: float, grid: Array) -> Array:
    """Compute luminosity × |M|² for g g and for q q̄, as (events, 2).

    `tops` and `leptons` are (events, 2, 4). With the tops in place of the leptons, spins are
    averaged.
    """
    weights = np.empty((len(tops), 2))
    scratch = np.empty((2, grid.shape[1]))
    for i in range(len(tops)):
        top = as_vector(tops[i, 0])
        antitop = as_vector(tops[i, 1])
        squared = spin_densities(top, antitop, as_vector(leptons[i, 0]), as_vector(leptons[i, 1]))
        gluons, quarks = luminosities(add(top, antitop), sqrt_s, grid, scratch)
        weights[i, 0] = gluons * squared[0]
        weights[i, 1] = quarks * squared[1]
    return weights


@kernel
def _decay_weights(b: Array, lepton: Array, neutrino: Array) -> Array:
    """Compute `decay_weight` for arrays of momenta, each (events, 4)."""
    weights = np.empty(len(b))
    for i in range(len(b)):
        weights[i] = decay_weight(as_vector(b[i]), as_vector(lepton[i]), as_vector(neutrino[i]))
    return weights


def _top_pairs(sqrt_s: float, masses: Masses, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw unweighted top pairs, (events, 2, 4), and return their spin-averaged weight too."""
    top_masses = _virtual_masses(2 * _TRIALS, masses.top, masses.top_width, rng).reshape(2, -1)
    threshold = top_masses.sum(axis=0)
    m_tt = threshold * (1 - rng.random(_TRIALS)) ** (-1 / 3)
    possible = m_tt < sqrt_s
    top_masses = top_masses[:, possible]
    threshold = threshold[possible]
    m_tt = m_tt[possible]
    y_max = np.log(sqrt_s / m_tt)
    total = kin.along_beam(m_tt, y_max * rng.uniform(-1, 1, len(m_tt)))
    pairs = np.stack(kin.decay(total, kin.isotropic(rng, len(m_tt)), *top_masses), axis=1)
    averaged = _production(pairs, pairs, sqrt_s, pdf_grid()).sum(axis=1)
    # The flux, the phase space and the Jacobian of the mass leave one power of the momentum.
    measure = kin.breakup_momentum(m_tt, *top_masses) * y_max / threshold**3
    running = np.hypot(masses.top, kin.transverse_momenta(pairs[:, 0])) ** -_SCALE_POWER
    keep = _unweight(averaged * measure * running, rng)
    return pairs[keep], averaged[keep]


def _decays(top: Array, masses: Masses, rng: np.random.Generator) -> tuple[Array, Array]:
    """Decay each top isotropically.

    Return t, b, W, ℓ and ν, as (events, 5, 4), and their weight, with the phase space.
    """
    count = len(top)
    top_mass = kin.masses(top)
    w_mass = _virtual_masses(count, masses.w, masses.w_width, rng)
    b, w = kin.decay(top, kin.isotropic(rng, count), M_BOTTOM, w_mass)
    lepton, neutrino = kin.decay(w, kin.isotropic(rng, count), 0.0, 0.0)
    phase_space = kin.breakup_momentum(top_mass, M_BOTTOM, w_mass) / top_mass
    weight = _decay_weights(b, lepton, neutrino) * phase_space
    return np.stack([top, b, w, lepton, neutrino], axis=1), weight


def generate(
    count: int,
    sqrt_s: float,
    rng: np.random.Generator,
    masses: Masses = Masses(),
    reuse: int = 1,
    spin_correlation: bool = True,
) -> Array:
    """Generate unweighted events, (events, 10, 4), in GeV and in the rows named above.

    With `reuse`, that many decays of each top pair are tried: quicker, but events may share tops.
    Without `spin_correlation` the tops are made alike, and each decays as an unpolarised one.
    """
    batches: list[Array] = []
    while sum(map(len, batches)) < count:
        tops, averaged = _top_pairs(sqrt_s, masses, rng)
        tops = np.repeat(tops, reuse, axis=0)
        averaged = np.repeat(averaged, reuse, axis=0)
        top_side, weight_1 = _decays(tops[:, 0], masses, rng)
        antitop_side, weight_2 = _decays(tops[:, 1], masses, rng)
        events = np.concatenate([top_side, antitop_side], axis=1)
        weights = weight_1 * weight_2
        if spin_correlation:
            correlated = _production(tops, events[:, LEPTONS].copy(), sqrt_s, pdf_grid())
            weights = weights * correlated.sum(axis=1) / averaged
        keep = _unweight(weights, rng)
        batches.append(events[keep])
    return np.concatenate(batches)[:count]


def incoming_partons(
    events: Array, sqrt_s: float, rng: np.random.Generator, spin_correlation: bool = True
) -> Array:
    """Draw the PDG code of each event's parton along +z, with 0 for a gluon.

    The other parton is its antiparticle.
    """
    tops = events[:, TOPS].copy()
    analysers = events[:, LEPTONS].copy() if spin_correlation else tops
    gluons, quarks = _production(tops, analysers, sqrt_s, pdf_grid()).T
    _, _, pz, energy = tops.sum(axis=1).T
    pdf_1 = momentum_densities((energy + pz) / sqrt_s)
    pdf_2 = momentum_densities((energy - pz) / sqrt_s)
    # The q q̄ weight is shared among the flavours by their luminosities.
    shares = pdf_1 * pdf_2[:, ::-1]
    shares[:, GLUON] = 0
    shares *= (quarks / shares.sum(axis=1))[:, None]
    shares[:, GLUON] = gluons
    cumulative = shares.cumsum(axis=1)
    drawn = rng.random((len(events), 1)) * cumulative[:, -1:]
    return (cumulative < drawn).sum(axis=1) - GLUON
