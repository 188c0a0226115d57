"""Features that bound a decay chain's masses from below, and assume none of them."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.ttbar.candidates import Candidates
from coffea_pol.ttbar.kinematics import pairing_variables as variables

_VARIABLES = variables.m2cc_bl, variables.m2cc_l, variables.mt2_bl, variables.mt2_l
MASS_BOUNDS = tuple(f"log_{variable.__name__}" for variable in _VARIABLES)
# In GeV. Stands for an M2 variable whose constraints cannot be met.
NO_SOLUTION = 1e4


def mass_bounds(candidates: Candidates) -> Array:
    """Compute ln(bound + 5 GeV), as (events, MASS_BOUNDS), for the first jet with ℓ⁺."""
    partons = candidates.as_partons()
    bounds = np.column_stack([variable(partons) for variable in _VARIABLES])
    return np.log(np.minimum(bounds, NO_SOLUTION) + 5).astype(np.float32)
