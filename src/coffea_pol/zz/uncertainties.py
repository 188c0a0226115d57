"""The ratios as they would be under the method's own uncertainties."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.zz.one_loop import apply_factors, one_loop_factors

# Each state's share of the sample, ours over the direct NLO+PS simulation's, in bins of pT(4ℓ).
# `benchmarks/closure.py zz` measures it up to 200 GeV; the last bin also serves above.
NONCLOSURE_CUTS = (20.0, 60.0, 100.0)
NONCLOSURE = {
    "LL": (1.008, 1.020, 1.031, 0.993),
    "LT+TL": (1.001, 1.002, 1.043, 1.044),
    "TT": (0.989, 0.999, 1.006, 1.032),
}


def without_one_loop(ratios: Array, m4l: Array, cos_theta: Array) -> Array:
    """Take the one-loop factor out of (4, events) ratios that have it. `m4l` is in GeV."""
    return apply_factors(ratios, 1 / one_loop_factors(m4l, cos_theta))


def as_directly_simulated(ratios: Array, pt4l: Array) -> Array:
    """Scale (4, events) ratios to the direct simulation's shares at each pT(4ℓ), in GeV."""
    table = np.array([NONCLOSURE[state] for state in ("LL", "LT+TL", "LT+TL", "TT")])
    pt_bin = np.searchsorted(NONCLOSURE_CUTS, pt4l, side="right")
    return ratios / table[:, pt_bin]
