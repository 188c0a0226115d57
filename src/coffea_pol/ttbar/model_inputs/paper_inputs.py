"""The inputs of the tt̄ paper's learned methods, for the pairing of the first jet with ℓ⁺.

As in the paper the jets are ordered by pT, and each is followed by its lepton.
"""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.kinematics import pairing_variables
from coffea_pol.ttbar.model_inputs.mass_bounds import NO_SOLUTION

_PARTICLES = ("b1", "l1", "b2", "l2")
_COMPONENTS = ("px", "py", "pz", "e")
VISIBLE = tuple(f"{component}_{particle}" for particle in _PARTICLES for component in _COMPONENTS)
MOMENTA = (*VISIBLE, "px_met", "py_met")
_OF_SIDES = ("log_m_b1", "log_m_b2", "delta_r_b1", "delta_r_b2")
VARIABLES = (*_OF_SIDES, "log_m2ct", "log_m2cw", "log_topness")


def _second_leads(jets: Array) -> Array:
    """Return a mask of the events whose second jet has the larger pT."""
    pt = kin.transverse_momenta(jets)
    # Jets of equal pT are told apart all the same, or the two scores would not sum to 1.
    return np.where(pt[:, 1] == pt[:, 0], jets[:, 1, 0] > jets[:, 0, 0], pt[:, 1] > pt[:, 0])


def momenta(candidates: Candidates) -> Array:
    """Return the momenta, (events, MOMENTA), in GeV."""
    partons = candidates.as_partons()
    reverse = _second_leads(candidates.jets)
    sides = np.concatenate([partons.jets, partons.leptons], axis=2)
    sides[reverse] = sides[reverse, ::-1]
    return np.hstack([sides.reshape(-1, len(VISIBLE)), partons.met], dtype=np.float32)


def variables(candidates: Candidates) -> Array:
    """Compute the variables, (events, VARIABLES).

    Masses and topness enter as ln(1 + x), which leaves trees unchanged and suits networks.
    """
    partons = candidates.as_partons()
    reverse = _second_leads(candidates.jets)
    masses = np.log1p(pairing_variables.m_bl(partons))
    openings = pairing_variables.delta_r_bl(partons)
    for sides in (masses, openings):
        sides[reverse] = sides[reverse, ::-1]
    m2ct = pairing_variables.m2ct(partons)
    m2cw = pairing_variables.m2cw(partons)
    bounds = np.minimum([m2ct, m2cw], NO_SOLUTION)
    topness = np.log1p(pairing_variables.topness(partons))
    return np.column_stack([masses, openings, np.log1p(bounds).T, topness]).astype(np.float32)
