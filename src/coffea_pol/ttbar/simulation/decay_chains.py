"""Pairs of A → b B, B → ℓ C with any masses, by phase space alone. C is unseen.

One event often fits several sets of masses, so no model is best at all of them. The recipe's
`m_b_rates` decide where it is best, and its score is calibrated over that mixture alone.
"""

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
    """Draw m_A, m_B and m_C, as (events, 3), in GeV.

    m_A is uniform in its logarithm within the range `m_a`. The range left for m_B is divided into
    equal steps, which are drawn at the rates `m_b_rates`. m_C is uniform below m_B, or 0.
    """
    heaviest = np.exp(rng.uniform(np.log(m_a[0]), np.log(m_a[1]), count))
    steps = len(m_b_rates)
    step = rng.choice(steps, count, p=np.divide(m_b_rates, sum(m_b_rates)))
    middle = 1 + (heaviest - M_BOTTOM - 1) * (step + rng.random(count)) / steps
    lightest = rng.uniform(0, middle)
    lightest[rng.random(count) <= _MASSLESS_SHARE] = 0
    return np.column_stack([heaviest, middle, lightest])


def _pair_momenta(m_a: Array, rng: np.random.Generator) -> Array:
    """Draw the total momentum, (events, 4), of two particles of the masses `m_a`.

    This is gluon fusion with a flat amplitude. Each event takes one of a few trials, by weight.
    """
    shape = (len(m_a), _TRIALS)
    m_a = m_a[:, None]
    mass = np.minimum(2 * m_a * (1 - rng.random(shape)) ** (-1 / 4), SQRT_S)
    y_max = np.log(SQRT_S / mass)
    rapidity = y_max * rng.uniform(-1, 1, shape)
    weight = kin.breakup_momentum(mass, m_a, m_a) * mass * y_max
    for y in (rapidity, -rapidity):
        x = mass / SQRT_S * np.exp(y)
        weight *= momentum_densities(x.ravel())[:, GLUON].reshape(shape)
    # The largest ratio to an exponential number falls to each trial in proportion to its weight.
    trial = (weight / rng.exponential(size=shape)).argmax(axis=1)
    events = np.arange(len(mass))
    return kin.along_beam(mass[events, trial], rapidity[events, trial])


def decay_chains(masses: Array, rng: np.random.Generator) -> Array:
    """Generate one event for each row of `masses`: m_A, m_B and m_C, in GeV.

    The result is (events, 6, 4) in a parton table's order: both b, both ℓ, then both C.
    """
    count = len(masses)
    m_a, m_b, m_c = masses.T
    sides = []
    for parent in kin.decay(_pair_momenta(m_a, rng), kin.isotropic(rng, count), m_a, m_a):
        quark, middle = kin.decay(parent, kin.isotropic(rng, count), M_BOTTOM, m_b)
        lepton, unseen = kin.decay(middle, kin.isotropic(rng, count), 0.0, m_c)
        sides.append([quark, lepton, unseen])
    # From (sides, particles, events, 4).
    return np.array(sides).transpose(2, 1, 0, 3).reshape(count, 6, 4)
