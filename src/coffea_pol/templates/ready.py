"""A sample that is given as a histogram over the observable's axes."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import uproot

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError, InputError, reading
from coffea_pol.templates.filling_spec import Cells
from coffea_pol.templates.grid import Box, Grid
from coffea_pol.templates.spec import Region
from coffea_pol.templates.sums import SampleSums

# ROOT may have stored the edges in single precision.
_same = functools.partial(np.isclose, rtol=1e-6, atol=1e-9)


@dataclass(frozen=True)
class ReadyHistogram:
    """A user's histogram. Its values include the under- and overflow, which join the outer bins."""

    origin: str
    edges: tuple[Array, ...]
    values: Array
    variances: Array

    @classmethod
    def read(cls, path: Path, name: str, axes: Sequence[str]) -> Self:
        """Read a TH1 or TH2 that has as many axes as the observable, if there is one."""
        origin = f"{path}:{name}"
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        with (
            reading(path),
            path.open("rb") as source,
            uproot.open(source, use_threads=False) as file,
        ):
            present = file.keys(filter_classname="TH[12]?", cycle=False)
            if name not in present:
                raise InputError(f"{path}: no histogram {name}. It has: {', '.join(present[:10])}")
            stored = file[name]
            edges = tuple(axis.edges() for axis in stored.axes)
            values = stored.values(flow=True)
            variances = stored.variances(flow=True)
        if axes and len(edges) != len(axes):
            raise InputError(
                f"{origin}: has {len(edges)} axes, and the observable is {' and '.join(axes)}"
            )
        if not np.isfinite([values, variances]).all():
            raise InputError(f"{origin}: has a bin that is not finite")
        return cls(origin, edges, values.astype(float), variances.astype(float))

    def _position(self, axis: int, cut: float) -> int:
        """Find the index of the first bin above the cut, counting the underflow."""
        if math.isinf(cut):
            return 0 if cut < 0 else len(self.edges[axis]) + 1
        if not (matches := np.flatnonzero(_same(self.edges[axis], cut))).size:
            raise ConfigError(
                f"{self.origin}: has no edge at {cut:g}, and its bins cannot be split"
            )
        return int(matches[0]) + 1

    def _bins_in(self, box: Box) -> tuple[slice, ...]:
        """Find the bins that make up a cell, along each axis."""
        return tuple(
            slice(self._position(axis, low), self._position(axis, high))
            for axis, (low, high) in enumerate(box[: len(self.edges)])
        )

    def in_cells(self, grid: Grid) -> tuple[Array, Array]:
        """Sum the values and the variances in each of a grid's cells."""
        cells = [self._bins_in(box) for box in grid.boxes()]
        values = np.array([self.values[cell].sum() for cell in cells])
        variances = np.array([self.variances[cell].sum() for cell in cells])
        return values, variances


def in_all_cells(
    histograms: Sequence[ReadyHistogram], regions: Sequence[Region], cells: Cells
) -> SampleSums:
    """Sum one histogram for each region in that region's cells, and then along each axis."""
    parts = [each.in_cells(grid) for each, grid in zip(histograms, cells.grids, strict=True)]
    pairs = zip(histograms, regions, strict=True)
    drawn = [histogram for histogram, region in pairs if not region.is_control]
    for name, edges in cells.distributions.items():
        is_first_axis = regions[0].axes[0] == name
        grid = Grid.of_edges([edges] if is_first_axis else [(-math.inf, math.inf), edges])
        parts.append(np.sum([histogram.in_cells(grid) for histogram in drawn], axis=0))
    return SampleSums.of_histogram(*np.concatenate(parts, axis=1))


def shared_cuts(histograms: Sequence[ReadyHistogram]) -> list[Array] | None:
    """Find, along each axis, the inner edges that all the histograms have."""

    def shared(first: Array, second: Array) -> Array:
        return first[np.any(_same(first[:, None], second), axis=1)]

    along = zip(*(histogram.edges for histogram in histograms), strict=True)
    return [functools.reduce(shared, [edges[1:-1] for edges in axis]) for axis in along] or None
