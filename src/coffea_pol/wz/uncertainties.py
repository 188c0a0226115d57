"""The ratios of WZ as they would be under the method's own uncertainties."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.features import stack_features
from coffea_pol.diboson.one_loop import apply_factors
from coffea_pol.diboson.scoring import Scored
from coffea_pol.diboson.shares import Ratios
from coffea_pol.wz.pair import WZ

METHOD_VARIATIONS = ("one_loop", "recoil")

# The unpolarised pT(WZ) spectrum of fixed-order NLO over that of MC@NLO with Pythia's shower, in
# the default region: below, between and above these edges in GeV. `benchmarks/wz_closure.py nlo`
# derives it.
RECOIL_EDGES = (10.0, 15.0, 20.0, 30.0, 40.0, 60.0, 100.0, 150.0, 300.0)
FIXED_ORDER_OVER_SHOWERED = (1.272, 1.388, 1.081, 0.938, 0.86, 0.78, 0.757, 0.81, 0.871, 0.923)


def recoil_factors(pt_wz: Array) -> Array:
    """Look up the factors on the weights that give a showered sample fixed order's recoil."""
    return np.array(FIXED_ORDER_OVER_SHOWERED)[np.digitize(pt_wz, RECOIL_EDGES)]


def varied(scored: Scored, nominal: Ratios) -> dict[str, Ratios]:
    """Return ratios that have the one-loop factor at +1σ of each of METHOD_VARIATIONS.

    `one_loop` takes that factor out. `recoil` keeps each event's ratios and changes its weight.
    A shower adds recoil to which we give the ratios of one hard parton. Only higher orders can tell
    whether that is right, so the variation takes the added recoil away again.
    """
    points = stack_features(scored.features, WZ.production, scored.rows).T
    without_loop = apply_factors(nominal.states, 1 / WZ.one_loop_factors(points))
    factors = recoil_factors(scored.features["pt_wz"][scored.rows])
    return {
        "one_loop": Ratios(without_loop, nominal.total),
        "recoil": Ratios(nominal.states * factors, nominal.total * factors),
    }
