"""Histograms of one observable under several weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import hist
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel


@dataclass(frozen=True)
class Binning:
    """The equal bins of an observable's histogram, and how the report draws it.

    A value below `low` goes to the underflow. One at or above `high`, or NaN, goes to the overflow.

    Attributes:
        bins: The number of bins.
        low: The lower edge of the first bin, in the observable's unit.
        high: The upper edge of the last bin.
        label: The title of the axis, with its unit. It may hold matplotlib's mathtext.
        log_scale: Whether the bins' contents are drawn on a logarithmic scale.
    """

    bins: int
    low: float
    high: float
    label: str
    log_scale: bool = False


@kernel
def _fill(values: Array, weights: Array, bins: int, low: float, high: float) -> Array:
    """Sum w and w², as (bins + 2, categories, 2), with the underflow first and the overflow last.

    It finds each event's bin once for all its weights, where hist would do so for each.
    """
    sums = np.zeros((bins + 2, weights.shape[1], 2))
    for event in range(len(values)):
        position = (values[event] - low) / (high - low) * bins
        if position < 0:
            row = 0
        elif position < bins:
            row = int(position) + 1
        else:
            row = bins + 1
        for category in range(weights.shape[1]):
            weight = weights[event, category]
            sums[row, category, 0] += weight
            sums[row, category, 1] += weight**2
    return sums


def histogram(
    name: str, binning: Binning, values: Array, categories: Sequence[str], weights: Array
) -> hist.Hist:
    """Fill a histogram of one observable, once for each category of weights.

    Args:
        name: The name of the observable and of its axis.
        binning: Its bins.
        values: Its values, as (events,).
        categories: The names of the categories.
        weights: The events' weights, as (events, categories).

    Returns:
        A histogram with the axes `category` and `name`, which stores Σw and Σw².
    """
    low = float(binning.low)
    high = float(binning.high)
    filled = hist.Hist(
        hist.axis.StrCategory(categories, name="category", overflow=False),
        hist.axis.Regular(binning.bins, low, high, name=name, label=binning.label),
        storage=hist.storage.Weight(),
    )
    sums = _fill(np.ascontiguousarray(values, float), weights, binning.bins, low, high)
    filled.view(flow=True)[...] = sums.transpose(1, 0, 2)
    return filled
