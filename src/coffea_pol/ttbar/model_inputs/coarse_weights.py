"""Features from the matrix element at a few virtual masses, for exact momenta.

They are far too noisy to decide by, but they show a network the narrow peaks where two neutrino
solutions meet. Trained models depend on these very points.
"""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.kinematics.matrix_element import weight_sums

COARSE_WEIGHTS = ("log_coarse_weight", "has_coarse_weight", "log_coarse_points")
_POINTS = 32
_SQRT_S = 14_000.0
# Weights below this count as this. It is about a millionth of a typical one.
_LOG_FLOOR = -31.0


def coarse_weights(given: Candidates) -> Array:
    """(events, COARSE_WEIGHTS), for the first jet with ℓ⁺."""
    seen = given.as_partons()
    # The points treat the two sides differently. Ordering them by pT keeps the charges out of it.
    reverse = np.less(*kin.transverse_momenta(seen.leptons).T)
    for sides in (seen.jets, seen.leptons):
        sides[reverse] = sides[reverse, ::-1]
    total, squares = weight_sums(seen, _SQRT_S, _POINTS).T
    found = squares > 0
    height = np.maximum(np.log(np.where(found, total, 1)) - _LOG_FLOOR, 0)
    effective_points = np.where(found, total**2 / squares, 1)
    return np.column_stack([found * height, found, np.log(effective_points)]).astype(np.float32)
