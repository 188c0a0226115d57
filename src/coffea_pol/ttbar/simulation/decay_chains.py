"""Pairs of A → b B, B → ℓ C with any masses, by phase space alone. C is unseen."""

from collections.abc import Sequence

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.pdf import GLUON, momentum_densities
from coffea_pol.ttbar.constants import M_BOTTOM

SQRT_S = 14_000.0
_TRIALS = 16
# Real spectra often end in a massless particle, which an even draw would never give.
_MASSLESS_SHARE = 0.1


def random_masses(
    count: int,
    m_a: tuple[float, float],
    rng: np.random.Generator,
    m_b_rates: Sequence[float] = (1,),
) -> Array:
    """(events, 3): m_A, even in its logarithm; m_B, at these rates in equal steps of its range;
    and m_C, even below m_B.
    """
    heaviest = np.exp(rng.uniform(np.log(m_a[0]), np.log(m_a[1]), count))
    steps = len(m_b_rates)
    step = rng.choice(steps, count, p=np.divide(m_b_rates, sum(m_b_rates)))
    middle = 1 + (heaviest - M_BOTTOM - 1) * (step + rng.random(count)) / steps
    lightest = rng.uniform(0, middle) * (rng.random(count) > _MASSLESS_SHARE)
    return np.column_stack([heaviest, middle, lightest])


def _pair_momenta(m_a: Array, rng: np.random.Generator) -> Array:
    """Gluon fusion with a flat amplitude. Each event takes one of a few trials, by weight."""
    shape, m_a = (len(m_a), _TRIALS), m_a[:, None]
    mass = np.minimum(2 * m_a * (1 - rng.random(shape)) ** (-1 / 4), SQRT_S)
    y_max = np.log(SQRT_S / mass)
    rapidity = y_max * rng.uniform(-1, 1, shape)
    weight = kin.breakup_momentum(mass, m_a, m_a) * mass * y_max
    for y in (rapidity, -rapidity):
        weight *= momentum_densities((mass / SQRT_S * np.exp(y)).ravel())[:, GLUON].reshape(shape)
    taken = np.arange(len(mass)), (weight / rng.exponential(size=shape)).argmax(axis=1)
    return kin.along_beam(mass[taken], rapidity[taken])


def decay_chains(masses: Array, rng: np.random.Generator) -> Array:
    """(events, 6, 4) in a parton table's order, one event for each row of `masses`."""
    count, (m_a, m_b, m_c) = len(masses), masses.T
    sides = []
    for parent in kin.decay(_pair_momenta(m_a, rng), kin.isotropic(rng, count), m_a, m_a):
        quark, middle = kin.decay(parent, kin.isotropic(rng, count), M_BOTTOM, m_b)
        sides.append([quark, *kin.decay(middle, kin.isotropic(rng, count), 0.0, m_c)])
    return np.array(sides).transpose(2, 1, 0, 3).reshape(count, 6, 4)
