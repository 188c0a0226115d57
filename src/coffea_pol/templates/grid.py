"""The cells in which a region's events are summed, and their merging into the fit's bins."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config

Box = list[tuple[float, float]]


class Grid(Config):
    """Slices along the first axis, each with its own cuts along the second, if there is one.

    The outer cells have no end, so every finite value has a cell.
    """

    cuts: tuple[float, ...]
    within: tuple[tuple[float, ...], ...]

    @classmethod
    def of_edges(cls, edges: Sequence[Sequence[float]]) -> Self:
        """Make the cells between the user's edges along each axis."""
        second = tuple(edges[1][1:-1]) if len(edges) > 1 else ()
        return cls(cuts=tuple(edges[0][1:-1]), within=(second,) * (len(edges[0]) - 1))

    @classmethod
    def of_quantiles(
        cls, values: Array, weights: Array, shape: Sequence[int], allowed: Sequence[Array] | None
    ) -> Self:
        """Make cells of equal weight.

        `values` is (events, axes), and `allowed` are the only places to cut along each axis.
        """

        def along(axis: int, rows: Array | slice) -> tuple[float, ...]:
            if axis == len(shape) or not weights[rows].sum() > 0:
                return ()
            on_axis = values[rows, axis]
            shares = np.arange(1, shape[axis]) / shape[axis]
            quantiles = np.quantile(on_axis, shares, weights=weights[rows], method="inverted_cdf")
            if allowed is not None:
                nearest = np.abs(quantiles[:, None] - allowed[axis]).argsort()[:, :1]
                return tuple(np.unique(allowed[axis][nearest]).tolist())
            # A value that many events have, as a count does, must end its cell and not begin it.
            distinct = np.unique(on_axis)
            following = np.searchsorted(distinct, quantiles, side="right")
            return tuple(np.unique(distinct[following[following < len(distinct)]]).tolist())

        cuts = along(0, slice(None))
        slices = np.searchsorted(cuts, values[:, 0], side="right")
        return cls(cuts=cuts, within=tuple(along(1, slices == n) for n in range(len(cuts) + 1)))

    @property
    def starts(self) -> list[int]:
        """Each slice's first cell, and then the number of cells."""
        return [0, *itertools.accumulate(len(cuts) + 1 for cuts in self.within)]

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.starts[-1]

    def cells(self, values: Array) -> Array:
        """Find the cell of each row of (events, axes)."""
        slices = np.searchsorted(self.cuts, values[:, 0], side="right")
        cells = np.array(self.starts)[slices]
        for number, cuts in enumerate(self.within):
            if cuts:
                rows = slices == number
                cells[rows] += np.searchsorted(cuts, values[rows, 1], side="right")
        return cells

    def boxes(self) -> list[Box]:
        """List each cell's range along both axes."""
        slices = zip(_ranges(self.cuts), self.within, strict=True)
        return [[outer, inner] for outer, cuts in slices for inner in _ranges(cuts)]

    def merged(self, enough: Callable[[slice], bool]) -> list[int]:
        """Find the cell at which each bin starts. A bin is a part of one slice, or whole slices.

        If all the cells together are not enough, they make one bin.
        """
        starts = self.starts
        bin_starts = []
        for first, last in _runs(starts, enough):
            in_one_slice = starts.index(last) - starts.index(first) == 1
            parts = _runs(range(first, last + 1), enough) if in_one_slice else [(first, last)]
            bin_starts += [start for start, _ in parts]
        return bin_starts


def _ranges(cuts: Sequence[float]) -> Iterator[tuple[float, float]]:
    return itertools.pairwise((-math.inf, *cuts, math.inf))


def _runs(marks: Sequence[int], enough: Callable[[slice], bool]) -> list[tuple[int, int]]:
    """Join the marks into runs that are enough, from the top, where the signal is purest.

    What is left at the bottom joins its neighbours.
    """
    kept = [marks[-1]]
    for mark in marks[-2::-1]:
        if enough(slice(mark, kept[-1])):
            kept.append(mark)
    while len(kept) > 1 and not (kept[-1] > marks[0] and enough(slice(marks[0], kept[-1]))):
        kept.pop()
    return list(itertools.pairwise([marks[0], *reversed(kept)]))
