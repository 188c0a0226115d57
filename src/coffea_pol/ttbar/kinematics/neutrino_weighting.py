"""Neutrino weighting: scan both neutrinos' η, and keep the solution that best gives MET.

Each event is smeared 20 times, as in the smeared solver. In each trial either neutrino's η takes 51
values from −5 to 5, and the masses of the top and the W then give its pT and φ, with two solutions
or none. Every two neutrinos get the weight exp(−|their pT sum − MET|² / 2σ²). The highest weight of
all gives the order and the tops, however low it is. Experiments differ in these details.
"""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import Vector, add, scale
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.constants import Masses
from coffea_pol.ttbar.kinematics.neutrinos import decay_of, ellipse_of, event_at, kernel_arrays
from coffea_pol.ttbar.kinematics.smearings import Smearings, smeared_event, smearings_of
from coffea_pol.ttbar.kinematics.solved_tops import SolvedTops
from coffea_pol.ttbar.kinematics.solver_tables import SolverTables, shipped_tables

NEUTRINO_ETAS = np.linspace(-5, 5, 51)
# In GeV, for each component. It decides no choice, only the weights.
MET_RESOLUTION = 20.0
TRIALS = 20


@inner_kernel
def _neutrinos_at(
    b: Vector, lepton: Vector, top2: float, w2: float, cos_thetas: Array, out: Array
) -> int:
    """Count the neutrinos that give both masses at these polar angles, and write their momenta.

    A polar angle is a line in the plane of the neutrino's ellipse, and so gives two or none.
    """
    decay = decay_of(b, lepton)
    centre, radius2, _ = ellipse_of(decay, top2, w2)
    if not radius2 > 0:
        return 0
    first = scale(decay[2], math.sqrt(radius2))
    second = scale(decay[3], math.sqrt(radius2))
    count = 0
    for cos_theta in cos_thetas:
        # pz − E cos θ = 0 is the line offset + slope_1 u₁ + slope_2 u₂ = 0, with |u| = 1.
        offset = centre[2] - cos_theta * centre[3]
        slope_1 = first[2] - cos_theta * first[3]
        slope_2 = second[2] - cos_theta * second[3]
        slope2 = slope_1 * slope_1 + slope_2 * slope_2
        if not slope2 > offset * offset:
            continue
        half_chord = math.sqrt(slope2 - offset * offset)
        for chord in (half_chord, -half_chord):
            u_1 = (-offset * slope_1 + chord * slope_2) / slope2
            u_2 = (-offset * slope_2 - chord * slope_1) / slope2
            neutrino = add(centre, add(scale(first, u_1), scale(second, u_2)))
            out[count, 0], out[count, 1], out[count, 2], _ = neutrino
            count += 1
    return count


@inner_kernel
def _nearest_to_met(
    neutrinos: Array, antineutrinos: Array, met_x: float, met_y: float
) -> tuple[float, int, int]:
    """Find the two whose pT sum is nearest to MET: the squared distance, and their rows."""
    nearest = math.inf, 0, 0
    for i in range(len(neutrinos)):
        left_x = met_x - neutrinos[i, 0]
        left_y = met_y - neutrinos[i, 1]
        for j in range(len(antineutrinos)):
            miss2 = (left_x - antineutrinos[j, 0]) ** 2 + (left_y - antineutrinos[j, 1]) ** 2
            if miss2 < nearest[0]:
                nearest = miss2, i, j
    return nearest


@kernel
def _best_tops(
    jets: Array,
    leptons: Array,
    met: Array,
    smearings: Smearings,
    cos_thetas: Array,
    top2: float,
    trials: int,
) -> tuple[Array, Array]:
    """Compute each order's least squared miss of MET, and the three-momenta of those tops."""
    misses2 = np.full((len(met), 2), np.inf)
    momenta = np.zeros((len(met), 2, 2, 3))
    neutrinos = np.empty((2 * len(cos_thetas), 3))
    antineutrinos = np.empty((2 * len(cos_thetas), 3))
    for event in range(len(met)):
        seen = event_at(jets, leptons, met, event)
        for trial in range(trials):
            guess, w2_plus, w2_minus = smeared_event(seen, smearings, event, trial)
            b, bbar, plus, minus, met_x, met_y = guess
            for order in range(2):
                if order:
                    b, bbar = bbar, b
                count = _neutrinos_at(b, plus, top2, w2_plus, cos_thetas, neutrinos)
                anticount = _neutrinos_at(bbar, minus, top2, w2_minus, cos_thetas, antineutrinos)
                miss2, i, j = _nearest_to_met(
                    neutrinos[:count], antineutrinos[:anticount], met_x, met_y
                )
                if not miss2 < misses2[event, order]:
                    continue
                misses2[event, order] = miss2
                for axis in range(3):
                    momenta[event, order, 0, axis] = b[axis] + plus[axis] + neutrinos[i, axis]
                    momenta[event, order, 1, axis] = (
                        bbar[axis] + minus[axis] + antineutrinos[j, axis]
                    )
    return misses2, momenta


def weigh_neutrinos(
    candidates: Candidates,
    tables: SolverTables | None = None,
    masses: Masses = Masses(),
    *,
    trials: int = TRIALS,
    etas: Array = NEUTRINO_ETAS,
    seed: int = 0,
) -> SolvedTops:
    """Find each event's top quarks and the order of its two jets by neutrino weighting.

    Args:
        candidates: The jets, leptons and MET. An event that is not finite is not solved.
        tables: The detector's errors; by default, our simulation's.
        masses: The top's mass, and the W's mass and width.
        trials: How many times each event is smeared.
        etas: The pseudorapidities to try for each neutrino.
        seed: The random seed.

    Returns:
        The events that are solved, the order of their jets, and their tops.
    """
    misses2, momenta = _best_tops(
        *kernel_arrays(candidates),
        smearings_of(candidates, tables or shipped_tables(), masses, seed),
        np.tanh(etas),
        float(masses.top) ** 2,
        trials,
    )
    weights = np.exp(-misses2 / (2 * MET_RESOLUTION**2))
    return SolvedTops.of_orders(weights, momenta, masses.top)
