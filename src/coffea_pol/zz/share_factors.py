"""Factors on each state's share of q q̄ → ZZ, from the package's table.

`datasets/make_zz_share_factors.py` derives the table from arXiv:2505.09686.
"""

import csv
import functools
from collections.abc import Mapping
from importlib import resources

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.constants import M_Z


def variable(name: str, features: Mapping[str, Array]) -> Array:
    """Return a variable of the table, in GeV: a feature, or `pt_born`.

    That is the pT which either boson would have on shell and without the recoil.
    """
    if name != "pt_born":
        return features[name]
    momentum = np.sqrt(np.maximum(features["m4l"] ** 2 / 4 - M_Z**2, 0))
    return momentum * features["sin_theta"]


def between_knots(values: Array, knots: Array, factors: Array) -> Array:
    """Interpolate a factor geometrically. Beyond either end, it keeps the value of that end."""
    return np.exp(np.interp(values, knots, np.log(factors)))


@functools.cache
def _table() -> dict[str, dict[str, Array]]:
    """Read each factor's knots by variable, as rows of the knot and the four states' factors."""
    text = (resources.files("coffea_pol.zz") / "data/share_factors.csv").read_text("utf-8")
    lines = (line for line in text.splitlines() if not line.startswith("#"))
    table: dict[str, dict[str, list[list[float]]]] = {}
    for row in csv.DictReader(lines):
        numbers = [float(row[column]) for column in ("knot", "LL", "LT+TL", "LT+TL", "TT")]
        table.setdefault(row["factor"], {}).setdefault(row["variable"], []).append(numbers)
    return {
        factor: {name: np.array(rows) for name, rows in variables.items()}
        for factor, variables in table.items()
    }


def share_factors(factor: str, features: Mapping[str, Array], rows: Array) -> Array:
    """Compute `nnlo_qcd`, `electroweak` or `nonclosure` for the events in `rows`, as (4, events).

    Each is a product of one term for each of its variables.
    """
    terms = []
    for name, table in _table()[factor].items():
        values = variable(name, features)[rows]
        knots, *of_states = table.T
        terms.append([between_knots(values, knots, factors) for factors in of_states])
    return np.prod(terms, axis=0)
