"""Weighted sums over selected events, and the fractions and cross sections that follow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured

# For a category that weights events by w f: sumw = Σ w f, sumw2 = Σ (w f)², overlap = Σ w² f.
Sums = Mapping[str, float]


def category_sums(names: Sequence[str], weights: Array) -> dict[str, dict[str, float]]:
    """`weights` is (events, categories), and its first column is w itself."""
    columns = {
        "sumw": weights.sum(axis=0),
        "sumw2": np.einsum("nc,nc->c", weights, weights),
        "overlap": np.einsum("nc,n->c", weights, weights[:, 0]),
    }
    return {
        name: {key: float(column[i]) for key, column in columns.items()}
        for i, name in enumerate(names)
    }


def fraction(part: Sums, whole: Sums) -> dict[str, float] | None:
    """With the statistical error of a ratio whose two sums share their events."""
    if whole["sumw"] == 0:
        return None
    above, below = (Measured(np.array(s["sumw"]), np.sqrt(s["sumw2"])) for s in (part, whole))
    value, error = above.over(below, part["overlap"])
    return {"value": float(value), "error": float(error)}


@dataclass(frozen=True)
class Normalisation:
    """A sample's cross section in pb, and its sums of generator weights before any skim."""

    cross_section: float
    cross_section_error: float
    sumw: float
    sumw2: float

    def femtobarns(self, part: Sums) -> dict[str, float] | None:
        share = fraction(part, {"sumw": self.sumw, "sumw2": self.sumw2})
        if share is None:
            return None
        errors = share["error"] * self.cross_section, share["value"] * self.cross_section_error
        return {
            "value": 1e3 * share["value"] * self.cross_section,
            "error": 1e3 * math.hypot(*errors),
        }
