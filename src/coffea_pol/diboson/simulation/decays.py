"""The masses, decay angles and momenta of two bosons' leptons."""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import Boson
from coffea_pol.diboson.pair import BosonPair
from coffea_pol.diboson.spin_density import squared_amplitudes, trace
from coffea_pol.physics import kinematics as kin

PB_PER_INVERSE_GEV2 = 0.3893794e9
# The pair's mass is drawn from m^−(1 + _MASS_POWER), which falls more slowly than the events do.
_MASS_POWER = 2.5


class Resonance(NamedTuple):
    """Masses of one boson, and its decay to one lepton flavour, integrated over mass and angles."""

    mass: Array
    integral: float


def resonance(boson: Boson, uniform: Array) -> Resonance:
    """Map uniform numbers to masses within the boson's window."""
    mass, line_shape = kin.breit_wigner(uniform, boson.mass, boson.width, boson.window)
    # (2/3) g² M² × 1/8π × ∫ dm² / 2π |propagator|².
    on_shell = 2 / 3 * boson.squared_coupling * boson.mass**2 / (8 * np.pi)
    return Resonance(mass, on_shell * line_shape / (2 * np.pi))


def pair_masses(pair: BosonPair, sqrt_s: Array | float, uniform: Array) -> tuple[Array, Array]:
    """Map uniform numbers to the pair's mass, and return it with the Jacobian of ln m²."""
    span = 1 - (pair.threshold / sqrt_s) ** _MASS_POWER
    remaining = 1 - span * uniform
    return pair.threshold * remaining ** (-1 / _MASS_POWER), 2 * span / (_MASS_POWER * remaining)


def forward_cosines(speed: Array, uniform: Array) -> tuple[Array, Array]:
    """Map uniform numbers to cos Θ from 1 / (1 − v² cos²Θ), and return it with the Jacobian."""
    cos_theta = np.tanh(np.arctanh(speed) * (2 * uniform - 1)) / speed
    return cos_theta, 2 * np.arctanh(speed) * (1 - (speed * cos_theta) ** 2) / speed


def propagator_speed(pair: BosonPair, mass: Array) -> Array:
    """Compute the v with which the t- and u-channel propagators peak as 1 / (1 − v² cos²Θ)."""
    s = mass**2
    return np.sqrt(np.maximum(1 - pair.threshold**2 / s, 1e-12)) * s / (s - pair.threshold**2 / 2)


def decay_directions(
    pair: BosonPair, coefficients: Array, charge: Array, rng: np.random.Generator
) -> Array:
    """Draw both charged leptons' directions, (2, 3, events), from the spin density by rejection."""
    # Each decay matrix has the largest eigenvalue 1 + |A|.
    ceiling = trace(coefficients) * (1 + pair.first.asymmetry) * (1 + pair.second.asymmetry)
    directions = np.empty((2, 3, len(ceiling)))
    waiting = np.arange(len(ceiling))
    while count := len(waiting):
        trial = np.array([kin.isotropic(rng, count).T for _ in range(2)])
        directions[:, :, waiting] = trial
        asymmetries = pair.asymmetries(charge[waiting])
        _, unpolarised = squared_amplitudes(coefficients[waiting], trial[0], trial[1], asymmetries)
        rejected = unpolarised < ceiling[waiting] * rng.random(count)
        waiting = waiting[rejected]
    return directions


def _lepton_pair(boson: Array, direction: Array, decay: Array) -> tuple[Array, Array]:
    """Decay bosons, (events, 4), to two massless leptons.

    `decay`, (3, events), is the first one's direction on the axes θ̂, φ̂ and r̂ of `direction`.
    """
    phi_hat = np.cross([0, 0, 1], direction)
    phi_hat /= np.linalg.norm(phi_hat, axis=1, keepdims=True)
    axes = np.array([np.cross(phi_hat, direction), phi_hat, direction])
    return kin.decay(boson, np.einsum("an,anx->nx", decay, axes), 0.0, 0.0)


def leptons_at_rest(
    mass: Array, masses: tuple[Array, Array], direction: Array, decays: Array
) -> Array:
    """Compute the leptons, (events, 4, 4), in the rest frame of a pair of this `mass`.

    `masses` are the bosons', `direction`, (events, 3), is boson 1's, and `decays` are as
    `decay_directions` gives them.
    """
    boson_1, boson_2 = kin.decay(kin.along_beam(mass, np.zeros_like(mass)), direction, *masses)
    of_boson_1 = _lepton_pair(boson_1, direction, decays[0])
    of_boson_2 = _lepton_pair(boson_2, -direction, decays[1])
    return np.stack([*of_boson_1, *of_boson_2], axis=1)
