"""CMS's smeared solver of the mass-shell equations.

Each event is tried 100 times, in both orders.

1. Each jet's and lepton's energy is scaled by a draw of true over measured energy, and its
   direction is turned by a draw of the angle between the two. Its mass is kept, and MET takes up
   the change.
2. Each W mass is drawn from a Breit–Wigner shape, within ten widths.
3. Of the real roots of the equations, the one with the least m(tt̄) is kept.
4. The trial's weight is the product of the true m_bℓ density at its two masses.

The order with the larger summed weight wins. Each of its tops is the weighted mean of the trials'
three-momenta, with the assumed mass.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, as_vector, dot, mass_of
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.jet_pairs import CONTEXT, JetPairs
from coffea_pol.ttbar.kinematics.neutrinos import SOLUTIONS_SHAPE, decay_of, event_at, kernel_arrays
from coffea_pol.ttbar.kinematics.neutrinos import solve as solve_mass_shells
from coffea_pol.ttbar.kinematics.smearings import Smearings, smeared_event, smearings_of
from coffea_pol.ttbar.kinematics.solved_tops import SolvedTops
from coffea_pol.ttbar.kinematics.solver_tables import M_BL_CENTRES, SolverTables, shipped_tables

CMS_MASSES = Masses(top=172.5)
TRIALS = 100

_FIRST_CENTRE = float(M_BL_CENTRES[0])
_BIN_WIDTH = float(M_BL_CENTRES[1] - M_BL_CENTRES[0])


@inner_kernel
def _density_at(density: Array, m_bl: float) -> float:
    """Interpolate as `SolverTables.m_bl_density` does; `np.interp` would allocate in each call."""
    place = min(max((m_bl - _FIRST_CENTRE) / _BIN_WIDTH, 0.0), len(density) - 1.0)
    below = min(int(place), len(density) - 2)
    return density[below] + (place - below) * (density[below + 1] - density[below])


@kernel
def _lightest(with_plus: Vector, with_minus: Vector, roots: Array) -> tuple[Vector, Vector]:
    """Return t and t̄ of the root with the least m(tt̄), given each jet's sum with its lepton."""
    least_mass2 = math.inf
    tops = with_plus, with_minus
    for root in roots:
        top = add(with_plus, as_vector(root))
        antitop = add(with_minus, as_vector(root[4:]))
        pair = add(top, antitop)
        if dot(pair, pair) < least_mass2:
            least_mass2 = dot(pair, pair)
            tops = top, antitop
    return tops


@kernel
def _weighted_tops(
    jets: Array,
    leptons: Array,
    met: Array,
    smearings: Smearings,
    density: Array,
    top2: float,
    trials: int,
    orders: int,
) -> tuple[Array, Array]:
    """Compute each order's summed weight, and the weighted mean three-momenta of its t and t̄."""
    weights = np.zeros((len(met), 2))
    momenta = np.zeros((len(met), 2, 2, 3))
    roots = np.empty(SOLUTIONS_SHAPE)
    for event in range(len(met)):
        seen = event_at(jets, leptons, met, event)
        for trial in range(trials):
            guess, w2_plus, w2_minus = smeared_event(seen, smearings, event, trial)
            b, bbar, plus, minus, met_x, met_y = guess
            masses2 = top2, w2_plus, top2, w2_minus
            for order in range(orders):
                if order:
                    b, bbar = bbar, b
                decays = decay_of(b, plus), decay_of(bbar, minus)
                count = solve_mass_shells(decays[0], decays[1], met_x, met_y, masses2, roots)
                if not count:
                    continue
                with_plus = add(b, plus)
                with_minus = add(bbar, minus)
                top, antitop = _lightest(with_plus, with_minus, roots[:count])
                weight = _density_at(density, mass_of(with_plus))
                weight *= _density_at(density, mass_of(with_minus))
                weights[event, order] += weight
                for axis in range(3):
                    momenta[event, order, 0, axis] += weight * top[axis]
                    momenta[event, order, 1, axis] += weight * antitop[axis]
    return weights, momenta / weights.reshape(len(met), 2, 1, 1)


def solve(
    candidates: Candidates,
    tables: SolverTables | None = None,
    masses: Masses = CMS_MASSES,
    *,
    trials: int = TRIALS,
    keep_order: bool = False,
    seed: int = 0,
) -> SolvedTops:
    """Find each event's top quarks and the order of its two jets, as CMS does.

    Args:
        candidates: The jets, leptons and MET. An event that is not finite is not solved.
        tables: The detector's errors and the m_bℓ density; by default, our simulation's.
        masses: The top's mass, and the W's mass and width.
        trials: How many times each event is smeared.
        keep_order: Whether to try only the first jet with ℓ⁺.
        seed: The random seed.

    Returns:
        The events that are solved, the order of their jets, and their tops.
    """
    tables = tables or shipped_tables()
    weights, momenta = _weighted_tops(
        *kernel_arrays(candidates),
        smearings_of(candidates, tables, masses, seed),
        np.array(tables.m_bl),
        float(masses.top) ** 2,
        trials,
        1 if keep_order else 2,
    )
    return SolvedTops.of_orders(weights, momenta, masses.top)


def solve_pairs(
    pairs: JetPairs, tables: SolverTables | None = None, masses: Masses = CMS_MASSES
) -> tuple[Array, SolvedTops]:
    """Let the solver choose the jets too: of the pairs with the most tags, the heaviest.

    Return each event's row of `pairs`, which is its first if it is not solved, and the answers.
    """
    tag_columns = [CONTEXT.index("tagged_jet_1"), CONTEXT.index("tagged_jet_2")]
    tags = pairs.context[:, tag_columns].sum(axis=1)
    # An event's first pair has the most tags.
    tried = np.flatnonzero(tags == pairs.spread(tags[pairs.first]))
    answers = solve(pairs.candidates[tried], tables, masses)

    event_of_tried = pairs.spread(np.arange(len(pairs.first)))[tried]
    starts = np.searchsorted(tried, pairs.first)
    best = np.lexsort((-answers.weight, event_of_tried))[starts]
    both_orders = answers.weight / np.where(answers.solved, answers.share, 1)
    total = np.bincount(event_of_tried, both_orders, minlength=len(starts))
    chosen = SolvedTops(*(column[best] for column in answers))
    return tried[best], chosen._replace(share=chosen.weight / np.where(chosen.solved, total, 1))
