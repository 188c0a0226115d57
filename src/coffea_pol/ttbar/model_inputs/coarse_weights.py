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


def coarse_weights(candidates: Candidates) -> Array:
    """Compute the features, (events, COARSE_WEIGHTS), for the first jet with ℓ⁺.

    They are ln Σw above its floor, whether there is any weight, and ln of the effective number of
    points, (Σw)² / Σw².
    """
    partons = candidates.as_partons()
    # The points treat the two sides differently. Ordering them by pT keeps the charges out of it.
    lepton_pt = kin.transverse_momenta(partons.leptons)
    reverse = lepton_pt[:, 0] < lepton_pt[:, 1]
    for sides in (partons.jets, partons.leptons):
        sides[reverse] = sides[reverse, ::-1]
    total, squares = weight_sums(partons, _SQRT_S, _POINTS).T
    has_weight = squares > 0
    log_weight = np.maximum(np.log(np.where(has_weight, total, 1)) - _LOG_FLOOR, 0)
    effective_points = np.where(has_weight, total**2 / squares, 1)
    columns = [np.where(has_weight, log_weight, 0), has_weight, np.log(effective_points)]
    return np.column_stack(columns).astype(np.float32)
