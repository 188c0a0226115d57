"""Small leading-order dilepton tt̄ samples, for the demo and the tests.

Tops and W bosons have widths and V − A decays. There are no spin correlations and no radiation,
so no model is trained on these events.
"""

import numpy as np

from coffea_pol.core import kinematics as kin
from coffea_pol.core.kinematics import Array
from coffea_pol.core.pdf import GLUON, momentum_densities
from coffea_pol.ttbar import constants as sm

_TRIALS = 2**16


def _unweight(weights: Array, rng: np.random.Generator) -> Array:
    return weights > weights.max() * rng.random(len(weights))


def _dot(a: Array, b: Array) -> Array:
    return (a * b) @ np.array([-1, -1, -1, 1])


def _top_pairs(sqrt_s: float, rng: np.random.Generator) -> Array:
    tops = kin.breit_wigner(rng.random((2, _TRIALS)), sm.M_TOP, sm.WIDTH_TOP, (153, 193))[0]
    mass = np.minimum(2 * sm.M_TOP * (1 - rng.random(_TRIALS)) ** (-1 / 3), sqrt_s)
    y_max = np.log(sqrt_s / mass)
    rapidity, direction = y_max * rng.uniform(-1, 1, _TRIALS), kin.isotropic(rng, _TRIALS)
    first, second = (momentum_densities(mass / sqrt_s * np.exp(y)) for y in (rapidity, -rapidity))
    gluons = first[:, GLUON] * second[:, GLUON]
    quarks = (first * second[:, ::-1]).sum(axis=1) - gluons
    # Combridge's squared amplitudes, with τ₁,₂ = (1 ∓ β cos θ)/2 and ρ = 4 m²/ŝ.
    rho = (2 * sm.M_TOP / mass) ** 2
    product = (1 - (1 - rho) * direction[:, 2] ** 2) / 4
    squares = 1 - 2 * product
    squared = quarks * 4 / 9 * (squares + rho / 2)
    squared += gluons * (1 / (6 * product) - 3 / 8) * (squares + rho - rho**2 / (4 * product))
    # The flux, the phase space and the Jacobian of the mass leave one power of the momentum.
    keep = _unweight(squared * kin.breakup_momentum(mass, *tops) * y_max, rng)
    total = kin.along_beam(mass[keep], rapidity[keep])
    return np.stack(kin.decay(total, direction[keep], *tops[:, keep]), axis=1)


def _decays(top: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """(events, 4, 4): b, W, ℓ, ν; and the weight (t·ℓ)(b·ν) times the phase space."""
    count = len(top)
    w_mass = kin.breit_wigner(rng.random(count), sm.M_W, sm.WIDTH_W, (50, 110))[0]
    b, w = kin.decay(top, kin.isotropic(rng, count), sm.M_BOTTOM, w_mass)
    lepton, neutrino = kin.decay(w, kin.isotropic(rng, count), 0.0, 0.0)
    top_mass = kin.masses(top)
    phase_space = kin.breakup_momentum(top_mass, sm.M_BOTTOM, w_mass) / top_mass
    weight = _dot(top, lepton) * _dot(b, neutrino) * phase_space
    return np.stack([b, w, lepton, neutrino], axis=1), weight


def generate(count: int, sqrt_s: float, rng: np.random.Generator) -> Array:
    """Unweighted (events, 10, 4): t, b, W⁺, ℓ⁺, ν, then their antiparticles."""
    batches: list[Array] = []
    while sum(map(len, batches)) < count:
        tops = _top_pairs(sqrt_s, rng)
        (first, weight_1), (second, weight_2) = _decays(tops[:, 0], rng), _decays(tops[:, 1], rng)
        events = np.concatenate([tops[:, :1], first, tops[:, 1:], second], axis=1)
        batches.append(events[_unweight(weight_1 * weight_2, rng)])
    return np.concatenate(batches)[:count]
