"""The choice of the fit's bins from the cells."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.assembling import EraSums
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.filling_spec import Cells
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.names import qualified
from coffea_pol.templates.spec import NOMINAL, Observable
from coffea_pol.templates.sums import prediction

# The low and high end of a bin along each axis. An open end is None.
BinRange = list[list[float | None]]


@dataclass(frozen=True)
class Bins:
    """One era's bins: those of its regions, and then those of its distributions.

    Attributes:
        starts: Each bin's first cell.
        ranges: The bins of each region, by its name in the model.
        drawn: The number of bins of each distribution, by its name in the model.
    """

    starts: list[int]
    ranges: dict[str, list[BinRange]]
    drawn: dict[str, int]

    @property
    def fitted(self) -> int:
        """The number of the regions' bins."""
        return sum(map(len, self.ranges.values()))


def choose_bins(config: TemplateConfig, cells: Cells, era: EraSums) -> Bins:
    """Join cells into bins, from the prediction alone and never from the data."""
    grouping = config.grouping
    total, variance = prediction([*era.signals.values(), *era.backgrounds.values()])
    signal = np.sum([each.sums[NOMINAL].sum(axis=0) for each in era.signals.values()], axis=0)
    states = (signal @ grouping.matrix)[:, grouping.is_positive_state]
    starts = []
    ranges = {}
    first_cell = 0
    for (name, region), grid in zip(config.all_regions.items(), cells.grids, strict=True):
        title = qualified(name, era.name)
        own = slice(first_cell, first_cell + grid.size)
        sums = np.column_stack([total[own], variance[own], states[own]])
        if region.is_control:  # the few signal events there may fluctuate below zero
            sums = sums[:, :2]
        region_starts = _merged(title, grid, sums, region.observable)
        ranges[title] = _ranges(grid, region_starts, len(region.axes))
        starts += [first_cell + start for start in region_starts]
        first_cell += grid.size
    drawn = {
        qualified(name, era.name): len(edges) - 1 for name, edges in cells.distributions.items()
    }
    return Bins([*starts, *range(first_cell, cells.size)], ranges, drawn)


def _ranges(grid: Grid, starts: Sequence[int], axes: int) -> list[BinRange]:
    boxes = grid.boxes()
    ranges = []
    for start, end in itertools.pairwise([*starts, grid.size]):
        first, last = boxes[start], boxes[end - 1]
        ranges.append([[_finite(first[axis][0]), _finite(last[axis][1])] for axis in range(axes)])
    return ranges


def _finite(edge: float) -> float | None:
    return edge if np.isfinite(edge) else None


def _merged(region: str, grid: Grid, sums: Array, observable: Observable | None) -> list[int]:
    """Find the cell at which each bin starts. `sums` has the total, its variance and the states."""

    def is_enough(cells: slice) -> bool:
        total, variance, *states = sums[cells].sum(axis=0)
        if not (total > 0 and min(states, default=0) >= 0):
            return False
        if observable is None or observable.edges:
            return True
        is_precise = variance <= (observable.max_mc_error * total) ** 2
        return bool(is_precise and total >= observable.min_events)

    total, variance = sums[:, :2].sum(axis=0)
    if not total > 0:
        raise ConfigError(f"the region {region} is expected to have no events")
    if observable and not observable.edges and variance > (observable.max_mc_error * total) ** 2:
        raise ConfigError(
            f"the region {region} has an MC error of {variance**0.5 / total:.1%} even as one bin. "
            "Simulate more events, check the errors of any histogram, or raise "
            "observable.max_mc_error."
        )
    return grid.merged(is_enough)
