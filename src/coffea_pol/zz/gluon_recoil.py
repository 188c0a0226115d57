"""How far a shower moves the shares of gg → ZZ, which is the uncertainty of removing the recoil."""

import numpy as np

from coffea_pol.core.arrays import Array

# Each state's share by the leptons after Pythia's shower, over that by the same events' hard
# process, in bins of pT(4ℓ). `benchmarks/gluon_fusion.py shower` measures it.
PT_CUTS = (20.0, 40.0, 60.0, 100.0, 190.0)
SHOWERED_OVER_HARD = {
    "LL": (1.009, 1.021, 1.037, 1.061, 1.116, 1.119),
    "LT+TL": (1.010, 1.021, 1.037, 1.066, 1.128, 1.165),
    "TT": (0.999, 0.998, 0.997, 0.994, 0.989, 0.988),
}


def as_in_hard_process(ratios: Array, pt4l: Array) -> Array:
    """Scale (4, events) ratios to the shares of the hard process at each pT(4ℓ), in GeV."""
    table = np.array([SHOWERED_OVER_HARD[group] for group in ("LL", "LT+TL", "LT+TL", "TT")])
    pt_bin = np.searchsorted(PT_CUTS, pt4l, side="right")
    return ratios / table[:, pt_bin]
