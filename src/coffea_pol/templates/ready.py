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
from coffea_pol.templates.grid import Grid

# ROOT may have stored the edges in single precision.
_same = functools.partial(np.isclose, rtol=1e-6, atol=1e-9)


@dataclass(frozen=True)
class ReadyHistogram:
    """`values` and `variances` include the under- and overflow, which join the outer bins."""

    origin: str
    edges: tuple[Array, ...]
    values: Array
    variances: Array

    @classmethod
    def read(cls, path: Path, name: str, axes: Sequence[str]) -> Self:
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
            found = file[name]
            edges = tuple(axis.edges() for axis in found.axes)
            values, variances = found.values(flow=True), found.variances(flow=True)
        if len(edges) != len(axes):
            raise InputError(
                f"{origin}: has {len(edges)} axes, and the observable is {' and '.join(axes)}"
            )
        if not np.isfinite([values, variances]).all():
            raise InputError(f"{origin}: has a bin that is not finite")
        return cls(origin, edges, values.astype(float), variances.astype(float))

    def _position(self, axis: int, cut: float) -> int:
        """Of the first bin above the cut, counting the underflow."""
        if math.isinf(cut):
            return 0 if cut < 0 else len(self.edges[axis]) + 1
        if not (matches := np.flatnonzero(_same(self.edges[axis], cut))).size:
            raise ConfigError(
                f"{self.origin}: has no edge at {cut:g}, and its bins cannot be split"
            )
        return int(matches[0]) + 1

    def in_cells(self, grid: Grid) -> tuple[Array, Array]:
        cells = [
            tuple(
                slice(*(self._position(axis, cut) for cut in box[axis]))
                for axis in range(len(self.edges))
            )
            for box in grid.boxes()
        ]
        values, variances = (
            np.array([a[c].sum() for c in cells]) for a in (self.values, self.variances)
        )
        return values, variances


def shared_cuts(histograms: Sequence[ReadyHistogram]) -> list[Array] | None:
    """Along each axis, the inner edges that all of them have."""

    def shared(first: Array, second: Array) -> Array:
        return first[np.any(_same(first[:, None], second), axis=1)]

    along = zip(*(histogram.edges for histogram in histograms), strict=True)
    return [functools.reduce(shared, [edges[1:-1] for edges in axis]) for axis in along] or None
