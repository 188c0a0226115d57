"""Random guesses at the true momenta of an event, for the solvers that try many.

The guesses are rows of a fixed pool. Each particle starts at a row that follows from its own
momentum, so neither chunking, the order of the events nor that of the jets can change them.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import inner_kernel
from coffea_pol.physics.kinematics import Vector, add, dot, subtract
from coffea_pol.ttbar.candidates import Candidates, normal_from
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.kinematics.neutrinos import Observed, perpendiculars
from coffea_pol.ttbar.kinematics.solver_tables import ErrorTable, SolverTables

# Large enough that the pool's own mean errs by under 1% of a table's width.
_POOL_ROWS = 2**15
# The W's line shape is cut off this many widths from its peak.
_W_WINDOW = 10


class Smearings(NamedTuple):
    """The pools of random draws, and where each event's particles start in them.

    Attributes:
        jets: A row has an energy factor, and the new direction along and across the old one.
        leptons: Likewise.
        w_masses2: Squared W masses, in GeV². A W takes its lepton's row.
        starts: (events, 4), the first rows of the two jets, ℓ⁺ and ℓ⁻.
    """

    jets: Array
    leptons: Array
    w_masses2: Array
    starts: Array


def _pool_of(table: ErrorTable, rng: np.random.Generator) -> Array:
    """Draw energy factors, and directions about the z axis, from a table."""
    energy = rng.choice(table.energy, _POOL_ROWS)
    angle = rng.choice(table.angle, _POOL_ROWS)
    direction = kin.directions(np.cos(angle), rng.uniform(-np.pi, np.pi, _POOL_ROWS))
    return np.column_stack([energy, direction])


@functools.lru_cache(maxsize=4)
def _pools(tables: SolverTables, masses: Masses, seed: int) -> tuple[Array, Array, Array]:
    """Draw the pools of the jets, the leptons and the squared W masses."""
    rng = np.random.default_rng(seed)
    reach = _W_WINDOW * masses.w_width
    window = max(masses.w - reach, 0.0), min(masses.w + reach, masses.top)
    w_masses, _ = kin.breit_wigner(rng.random(_POOL_ROWS), masses.w, masses.w_width, window)
    return _pool_of(tables.jets, rng), _pool_of(tables.leptons, rng), w_masses**2


def smearings_of(
    candidates: Candidates, tables: SolverTables, masses: Masses, seed: int
) -> Smearings:
    """Prepare the draws for these events."""
    particles = np.concatenate([candidates.jets, candidates.leptons], axis=1)
    # The low bits of a random number's mantissa are uniform.
    starts = normal_from(particles, seed).view(np.int64) % _POOL_ROWS
    return Smearings(*_pools(tables, masses, seed), starts=np.ascontiguousarray(starts))


@inner_kernel
def _smeared(p: Vector, draw: Array) -> Vector:
    """Scale a particle's energy and turn it, keeping its mass. Below that mass it is NaN."""
    energy = p[3] * draw[0]
    momentum2 = energy * energy - max(dot(p, p), 0.0)
    momentum = math.sqrt(momentum2) if momentum2 > 0 else math.nan
    u, v = perpendiculars(p[0], p[1], p[2])
    along_u = momentum * draw[1]
    along_v = momentum * draw[2]
    along_p = momentum * draw[3] / math.sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2])
    return (
        along_u * u[0] + along_v * v[0] + along_p * p[0],
        along_u * u[1] + along_v * v[1] + along_p * p[1],
        along_u * u[2] + along_v * v[2] + along_p * p[2],
        energy,
    )


@inner_kernel
def smeared_event(
    seen: Observed, smearings: Smearings, event: int, trial: int
) -> tuple[Observed, float, float]:
    """Return one guess at an event's true momenta, and at the squared masses of W⁺ and W⁻.

    MET takes up the change.
    """
    starts = smearings.starts
    row_plus = (starts[event, 2] + trial) % _POOL_ROWS
    row_minus = (starts[event, 3] + trial) % _POOL_ROWS
    jet_1 = _smeared(seen[0], smearings.jets[(starts[event, 0] + trial) % _POOL_ROWS])
    jet_2 = _smeared(seen[1], smearings.jets[(starts[event, 1] + trial) % _POOL_ROWS])
    plus = _smeared(seen[2], smearings.leptons[row_plus])
    minus = _smeared(seen[3], smearings.leptons[row_minus])
    before = add(add(seen[0], seen[1]), add(seen[2], seen[3]))
    gained = subtract(add(add(jet_1, jet_2), add(plus, minus)), before)
    guess = jet_1, jet_2, plus, minus, seen[4] - gained[0], seen[5] - gained[1]
    return guess, smearings.w_masses2[row_plus], smearings.w_masses2[row_minus]
