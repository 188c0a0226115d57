"""The choice of the cells from a pilot, and of the fit's bins from the cells."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.spec import NOMINAL, Observable, Spec
from coffea_pol.templates.states import Grouping
from coffea_pol.templates.sums import SampleSums, prediction

# The low and high end of a bin along each axis. An open end is None.
BinRange = list[list[float | None]]


def choose_grid(pilot: Array, observable: Observable, allowed: Sequence[Array] | None) -> Grid:
    """Cut a region into cells that are fine where the measured component is.

    They hold equal shares of an even mixture of the sample and that component. The columns of
    `pilot` are the region, the weight, the component's share, and the values along the axes.
    """
    weights = np.abs(pilot[:, 1])
    measured = np.abs(pilot[:, 1] * pilot[:, 2])
    mixture = weights / (weights.sum() or 1) + measured / (measured.sum() or 1)
    return Grid.of_quantiles(pilot[:, 3:], mixture, observable.shape, allowed)


@dataclass(frozen=True)
class Bins:
    """Each bin's first cell, counted through the regions, and each region's bin ranges."""

    starts: list[int]
    ranges: dict[str, list[BinRange]]


def choose_bins(
    spec: Spec,
    grouping: Grouping,
    grids: Sequence[Grid],
    signals: Sequence[SampleSums],
    backgrounds: Sequence[SampleSums],
) -> Bins:
    """Join cells into bins, from the prediction alone and never from the data."""
    total, variance = prediction([*signals, *backgrounds])
    signal_sums = np.sum([signal.sums[NOMINAL] for signal in signals], axis=0)
    states = (signal_sums @ grouping.matrix)[:, grouping.is_positive_state]
    starts = []
    ranges = {}
    first_cell = 0
    for region, grid in zip(spec.regions, grids, strict=True):
        cells = slice(first_cell, first_cell + grid.size)
        sums = np.column_stack([total[cells], variance[cells], states[cells]])
        region_starts = _merged(region, grid, sums, spec.observable)
        ranges[region] = _ranges(grid, region_starts, len(spec.observable.axes))
        starts += [first_cell + start for start in region_starts]
        first_cell += grid.size
    return Bins(starts, ranges)


def _ranges(grid: Grid, starts: Sequence[int], axes: int) -> list[BinRange]:
    boxes = grid.boxes()
    ranges = []
    for start, end in itertools.pairwise([*starts, grid.size]):
        first, last = boxes[start], boxes[end - 1]
        ranges.append([[_finite(first[axis][0]), _finite(last[axis][1])] for axis in range(axes)])
    return ranges


def _finite(edge: float) -> float | None:
    return edge if np.isfinite(edge) else None


def _merged(region: str, grid: Grid, sums: Array, observable: Observable) -> list[int]:
    """Find the cell at which each bin starts. `sums` has the total, its variance and the states."""

    def is_enough(cells: slice) -> bool:
        total, variance, *states = sums[cells].sum(axis=0)
        if not (total > 0 and min(states, default=0) >= 0):
            return False
        if observable.edges:
            return True
        is_precise = variance <= (observable.max_mc_error * total) ** 2
        return bool(is_precise and total >= observable.min_events)

    total, variance = sums[:, :2].sum(axis=0)
    if not total > 0:
        raise ConfigError(f"the region {region} is expected to have no events")
    if not observable.edges and variance > (observable.max_mc_error * total) ** 2:
        raise ConfigError(
            f"the region {region} has an MC error of {variance**0.5 / total:.1%} even as one bin. "
            "Simulate more events, or raise observable.max_mc_error."
        )
    return grid.merged(is_enough)
