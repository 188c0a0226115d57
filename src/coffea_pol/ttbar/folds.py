"""Which fold an event belongs to, for models that never score an event that they learned from."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.ttbar.candidates import Candidates

MOST_FOLDS = 6
# Every number of folds divides it. A sector is 0.02 wide, finer than a detector's modules.
_SECTORS = 300


def fold_of(candidates: Candidates, folds: int) -> Array:
    """Give each candidate its fold, from the narrow sector of azimuth in which its ℓ⁺ lies.

    Every input has that angle, and neither skimming, merging and chunking nor a shift of jets, MET
    or the leptons' energies changes it. No physics depends on it, so the folds are alike.
    """
    turns = np.nan_to_num(kin.azimuths(candidates.leptons[:, 0])) / (2 * np.pi)
    # Rounding puts 0 and ±π in the middle of a sector, where no rounding error can move them out.
    return np.rint(turns * _SECTORS).astype(int) % folds
