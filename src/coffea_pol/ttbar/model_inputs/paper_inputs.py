"""The inputs of the tt̄ paper's learned methods, for the pairing of the first jet with ℓ⁺.

As in the paper the jets are ordered by pT, and each is followed by its lepton.
"""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.kinematics import pairing_variables
from coffea_pol.ttbar.model_inputs.mass_bounds import NO_SOLUTION

VISIBLE = tuple(f"{c}_{p}" for p in ("b1", "l1", "b2", "l2") for c in ("px", "py", "pz", "e"))
MOMENTA = (*VISIBLE, "px_met", "py_met")
_OF_SIDES = ("log_m_b1", "log_m_b2", "delta_r_b1", "delta_r_b2")
VARIABLES = (*_OF_SIDES, "log_m2ct", "log_m2cw", "log_topness")


def _second_leads(jets: Array) -> Array:
    pt = kin.transverse_momenta(jets)
    # Jets of equal pT are told apart all the same, or the two scores would not sum to 1.
    return np.where(pt[:, 1] == pt[:, 0], jets[:, 1, 0] > jets[:, 0, 0], pt[:, 1] > pt[:, 0])


def momenta(given: Candidates) -> Array:
    """(events, MOMENTA)."""
    seen, reverse = given.as_partons(), _second_leads(given.jets)
    sides = np.concatenate([seen.jets, seen.leptons], axis=2)
    sides[reverse] = sides[reverse, ::-1]
    return np.hstack([sides.reshape(-1, len(VISIBLE)), seen.met], dtype=np.float32)


def variables(given: Candidates) -> Array:
    """(events, VARIABLES). Logarithms leave trees unchanged, and suit networks."""
    seen, reverse = given.as_partons(), _second_leads(given.jets)
    masses, openings = np.log1p(pairing_variables.m_bl(seen)), pairing_variables.delta_r_bl(seen)
    for sides in (masses, openings):
        sides[reverse] = sides[reverse, ::-1]
    bounds = np.minimum([pairing_variables.m2ct(seen), pairing_variables.m2cw(seen)], NO_SOLUTION)
    topness = np.log1p(pairing_variables.topness(seen))
    return np.column_stack([masses, openings, np.log1p(bounds).T, topness]).astype(np.float32)
