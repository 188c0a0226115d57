"""Weighted sums over selected events, and the fractions and cross sections that follow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured

# For a category that weights events by w f: sumw = Σ w f, sumw2 = Σ (w f)², overlap = Σ w² f.
Sums = Mapping[str, float]
_FB_PER_PB = 1e3


def category_sums(names: Sequence[str], weights: Array) -> dict[str, dict[str, float]]:
    """Sum the weights of the selected events in each category.

    Args:
        names: The categories.
        weights: Their weights w f, as (events, categories). The first column is w itself.

    Returns:
        The `Sums` of each category.
    """
    sumw = weights.sum(axis=0)
    sumw2 = np.einsum("nc,nc->c", weights, weights)
    overlap = np.einsum("nc,n->c", weights, weights[:, 0])
    return {
        name: {"sumw": float(sumw[i]), "sumw2": float(sumw2[i]), "overlap": float(overlap[i])}
        for i, name in enumerate(names)
    }


def _sum_with_error(sums: Sums) -> Measured:
    """Return Σw with its statistical error, √Σw²."""
    return Measured(np.array(sums["sumw"]), np.sqrt(sums["sumw2"]))


def fraction(part: Sums, whole: Sums) -> dict[str, float] | None:
    """Compute a category's share of the weight.

    Args:
        part: The category's sums. Its `overlap` is its covariance with the whole.
        whole: The sums of the events' own weights.

    Returns:
        The `value`, and its statistical `error`, which allows for the events that the two sums
        share; or None if the whole has no weight.
    """
    if whole["sumw"] == 0:
        return None
    value, error = _sum_with_error(part).divided_by(_sum_with_error(whole), part["overlap"])
    return {"value": float(value), "error": float(error)}


@dataclass(frozen=True)
class Normalisation:
    """What turns a sample's sums of weights into cross sections.

    Attributes:
        cross_section: The sample's cross section in pb.
        cross_section_error: Its error in pb.
        sumw: The sum of its generator weights, before any skim.
        sumw2: The sum of their squares.
    """

    cross_section: float
    cross_section_error: float
    sumw: float
    sumw2: float

    def femtobarns(self, part: Sums) -> dict[str, float] | None:
        """Compute the cross section of a category of selected events.

        Args:
            part: The category's sums.

        Returns:
            The `value` in fb, and its `error`, from the events and from the sample's cross
            section; or None if the sample has no weight.
        """
        share = fraction(part, {"sumw": self.sumw, "sumw2": self.sumw2})
        if share is None:
            return None
        statistical_error = share["error"] * self.cross_section
        normalisation_error = share["value"] * self.cross_section_error
        return {
            "value": _FB_PER_PB * share["value"] * self.cross_section,
            "error": _FB_PER_PB * math.hypot(statistical_error, normalisation_error),
        }
