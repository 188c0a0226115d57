"""Weighted tree-level events of p p → ZZ + parton → 4ℓ + parton, inside the default cuts.

At fixed-order NLO these are all the events with pT(4ℓ) > 0, so they are the sample on which our
ratios can be compared with that prediction. No shower or other generator enters.
"""

import math

import numpy as np
from scipy.stats import qmc

from coffea_pol.diboson.production import hadronic_coefficients
from coffea_pol.diboson.simulation.recoil import decayed_trials, recoil_trials
from coffea_pol.diboson.spin_density import squared_amplitudes
from coffea_pol.studies.zz_theory.samples import SQRT_S, FiducialEvents, inside_cuts
from coffea_pol.zz.observables import ZZFeatures
from coffea_pol.zz.pair import ZZ

# Each event comes with this many draws of the decays, which cost less than its production.
_DECAYS = 8


def recoil_events(low: float, high: float, points: int, rng: np.random.Generator) -> FiducialEvents:
    """Draw events with pT(4ℓ) between `low` and `high` GeV, from one scrambled Sobol sequence.

    The weights are in fb, and the ratios are those of the tree amplitudes. `points`, a power of
    two, counts the production points. The events are not independent, so errors must come from
    the spread between several calls.
    """
    uniform = qmc.Sobol(9, rng=rng).random(points).T
    trials = recoil_trials(ZZ, SQRT_S, low * (high / low) ** uniform[0], uniform[1:])
    trials = trials[trials.weight > 0]
    point_of_event = np.tile(np.arange(len(trials)), _DECAYS)
    events = decayed_trials(ZZ, trials[point_of_event], rng)
    kept = inside_cuts(events.leptons)
    features = ZZFeatures(events.leptons[kept], SQRT_S)
    weight = 1e3 * events.weight[kept] * math.log(high / low) / (points * _DECAYS)

    # All decays of a point share its spin density.
    coefficients = hadronic_coefficients(ZZ, trials.points)[point_of_event[kept]]
    decay_1 = np.array([features[name] for name in ZZ.names.decay_1])
    decay_2 = np.array([features[name] for name in ZZ.names.decay_2])
    states, unpolarised = squared_amplitudes(coefficients, decay_1, decay_2, ZZ.asymmetries())
    return FiducialEvents(features, weight, states / unpolarised)
