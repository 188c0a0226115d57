"""Histograms of one observable under several weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import hist
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel


@dataclass(frozen=True)
class Binning:
    bins: int
    low: float
    high: float
    label: str
    log_scale: bool = False


@kernel
def _fill(values: Array, weights: Array, bins: int, low: float, high: float) -> Array:
    """Finds each event's bin once for all its weights, where hist would do so for each."""
    sums = np.zeros((bins + 2, weights.shape[1], 2))
    for i in range(len(values)):
        position = (values[i] - low) / (high - low) * bins
        target = 0 if position < 0 else int(position) + 1 if position < bins else bins + 1
        for category in range(weights.shape[1]):
            sums[target, category, 0] += weights[i, category]
            sums[target, category, 1] += weights[i, category] ** 2
    return sums


def histogram(
    name: str, binning: Binning, values: Array, categories: Sequence[str], weights: Array
) -> hist.Hist:
    """With the axes `category` and `name`. `weights` is (events, categories)."""
    edges = binning.bins, float(binning.low), float(binning.high)
    result = hist.Hist(
        hist.axis.StrCategory(categories, name="category", overflow=False),
        hist.axis.Regular(*edges, name=name, label=binning.label),
        storage=hist.storage.Weight(),
    )
    sums = _fill(np.ascontiguousarray(values, float), weights, *edges)
    result.view(flow=True)[...] = sums.transpose(1, 0, 2)
    return result
