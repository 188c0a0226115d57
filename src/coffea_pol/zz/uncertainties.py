"""The ratios of q q̄ → ZZ as they would be under the method's own uncertainties."""

from collections.abc import Mapping

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.zz.higher_orders import CORRECTIONS, share_factors
from coffea_pol.zz.one_loop import apply_factors, one_loop_factors

# The first two divide the sample's weight in another way. CORRECTIONS change the process itself,
# so they go with `higher_orders.weight_factor`.
METHOD_VARIATIONS = ("one_loop", "nonclosure", *CORRECTIONS)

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


def varied(
    ratios: Array, features: Mapping[str, Array], rows: Array, *, has_higher_orders: bool
) -> dict[str, Array]:
    """Return (4, events) ratios at +1σ of each of METHOD_VARIATIONS.

    `ratios` have the one-loop factor, and `rows` picks their events from `features`. Each of
    CORRECTIONS is applied in full, or taken out again if the ratios have the higher orders.
    """
    m4l = features["m4l"][rows]
    variations = {
        "one_loop": without_one_loop(ratios, m4l, features["cos_theta"][rows]),
        "nonclosure": as_directly_simulated(ratios, features["pt4l"][rows]),
    }
    for name in CORRECTIONS:
        factors = share_factors(name, m4l)
        variations[name] = ratios / factors if has_higher_orders else ratios * factors
    return variations
