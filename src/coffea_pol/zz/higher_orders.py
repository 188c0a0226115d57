"""The NNLO QCD and electroweak corrections to the shares of q q̄ → ZZ, in m4l.

A state's factor is its K-factor over the unpolarised one, so a sample keeps its own m4l spectrum
and its own K-factors. `datasets/make_zz_theory_tables.py` derives them from arXiv:2505.09686.
"""

import functools
from collections.abc import Mapping
from importlib import resources

import numpy as np

from coffea_pol.core.arrays import Array

CORRECTIONS = ("nnlo_qcd", "electroweak")


@functools.cache
def factor_table(name: str) -> tuple[Array, Array]:
    """Read one of the package's tables of factors.

    Return its first column, (rows,), and the factors of LL, LT, TL and TT, (4, rows).
    """
    with (resources.files("coffea_pol.zz") / f"data/{name}.csv").open(encoding="utf-8") as file:
        table = np.loadtxt(file, delimiter=",").T
    return table[0], table[[1, 2, 2, 3]]  # TL equals LT


def share_factors(correction: str, m4l: Array) -> Array:
    """Compute each state's factor under one of CORRECTIONS, as (4, events).

    `m4l` is in GeV. Beyond either end of the table, the factor is that of the end.
    """
    masses, factors = factor_table(correction)
    return np.array([np.interp(m4l, masses, of_state) for of_state in factors])


def corrected(ratios: Array, features: Mapping[str, Array], rows: Array) -> Array:
    """Apply both corrections to (4, events) ratios of NLO QCD accuracy.

    `rows` picks the events from `features`. The ratios are not rescaled to their former sum, which
    would bend each state's decay angles and undo part of the correction. That sum changes in each
    event, though hardly on average: `weight_factor` says by how much.
    """
    m4l = features["m4l"][rows]
    return ratios * np.prod([share_factors(name, m4l) for name in CORRECTIONS], axis=0)


def weight_factor(before: Array, after: Array) -> Array:
    """Compute the factor on each event's weight that leaves its interference as it was.

    `before` and `after` are the (4, events) ratios without and with a correction. An NLO sample
    lacks the corrected mixture of decay angles, and this factor gives it. If the weight is kept
    instead, the interference takes the opposite of the states' change, and a fit counts that
    change twice: once in the data's angles, and once in the predicted cross section.
    """
    return 1 + (after - before).sum(axis=0)
