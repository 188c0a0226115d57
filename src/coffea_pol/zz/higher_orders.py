"""The NNLO QCD and electroweak corrections to the shares of q q̄ → ZZ.

At each m4l, a state's factor averages to its K-factor over the unpolarised one. So a sample keeps
its own m4l spectrum and its own K-factors, and a QED shower is not counted twice.

m4l alone is not enough: NNLO's gain in LL lies at large pT(4l), and the electroweak loss lies where
the bosons are central. So each factor is a function of m4l times one of a second variable, and TT
loses what the others gain. `datasets/make_zz_share_factors.py` fits them.

An NLO sample lacks the corrected mixture of decay angles. So the corrected ratios are not rescaled
to their former sum, and each event's weight changes a little. Keeping the weight instead would bias
a fitted σ_LL by −1.5% for NNLO, and by +0.7% for the electroweak factor.
"""

from collections.abc import Mapping

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.zz.share_factors import share_factors

CORRECTIONS = ("nnlo_qcd", "electroweak")


def corrected(ratios: Array, features: Mapping[str, Array], rows: Array) -> Array:
    """Apply both corrections to (4, events) ratios of NLO QCD accuracy.

    `rows` picks the events from `features`. The ratios are not rescaled to their former sum, which
    would bend each state's decay angles and undo part of the correction. That sum changes in each
    event, though hardly on average: `weight_factor` says by how much.
    """
    return ratios * np.prod([share_factors(name, features, rows) for name in CORRECTIONS], axis=0)


def weight_factor(before: Array, after: Array) -> Array:
    """Compute the factor on each event's weight that leaves its interference as it was.

    `before` and `after` are the (4, events) ratios without and with a correction. An NLO sample
    lacks the corrected mixture of decay angles, and this factor gives it. If the weight is kept
    instead, the interference takes the opposite of the states' change, which biases a fit.
    """
    return 1 + (after - before).sum(axis=0)
