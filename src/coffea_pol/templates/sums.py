"""A sample's expected events in each cell, and the choice of the fit's bins from them."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.filling import CATEGORIES, NOMINAL
from coffea_pol.templates.grid import Grid
from coffea_pol.templates.spec import Observable, Spec


@dataclass(frozen=True)
class SampleSums:
    """As `TemplateProcessor` gives them. The last category is the whole sample."""

    sums: Mapping[str, Array]
    products: Array
    fiducial: Mapping[str, Array] = field(default_factory=dict)
    fiducial_products: Array = field(default_factory=lambda: np.zeros((1, 1)))

    @classmethod
    def of_totals(cls, totals: Mapping[str, Any], scale: float) -> Self:
        return cls(
            {name: scale * sums for name, sums in totals.get("sums", {}).items()},
            scale**2 * totals.get("products", np.zeros(0)),
            {name: scale * sums for name, sums in totals.get("fiducial", {}).items()},
            scale**2 * totals.get("fiducial_products", np.zeros((1, 1))),
        )

    @classmethod
    def of_histogram(cls, values: Array, variances: Array) -> Self:
        return cls({NOMINAL: values[:, None]}, variances[:, None, None])

    def __add__(self, other: Self) -> Self:
        if odd := {*self.sums, *self.fiducial} ^ {*other.sums, *other.fiducial}:
            raise ConfigError(f"only some of its datasets have the variation {min(odd)}")
        return type(self)(
            {name: sums + other.sums[name] for name, sums in self.sums.items()},
            self.products + other.products,
            {name: sums + other.fiducial[name] for name, sums in self.fiducial.items()},
            self.fiducial_products + other.fiducial_products,
        )

    @property
    def total(self) -> Array:
        return self.sums[NOMINAL][:, -1]

    @property
    def variance(self) -> Array:
        return self.products[:, -1, -1]

    def binned(self, starts: Sequence[int]) -> Self:
        sums = {name: np.add.reduceat(cells, starts) for name, cells in self.sums.items()}
        return dataclasses.replace(self, sums=sums, products=np.add.reduceat(self.products, starts))


def prediction(samples: Sequence[SampleSums]) -> tuple[Array, Array]:
    """Of all the samples together, and its variance."""
    return np.sum([s.total for s in samples], axis=0), np.sum([s.variance for s in samples], axis=0)


def grouping(states: Sequence[str]) -> Array:
    """(categories, templates): the floating states, then interference and `other`."""
    groups = [group.split("+") for group in (*states, "interference", "other")]
    return np.array([[category in group for group in groups] for category in CATEGORIES], float)


def choose_grid(pilot: Array, observable: Observable, allowed: Sequence[Array] | None) -> Grid:
    """Equal shares of an even mixture of the sample and its LL part, so that LL gets fine bins."""
    weights, longitudinal = np.abs(pilot[:, 1]), np.abs(pilot[:, 1] * pilot[:, 2])
    mixture = weights / (weights.sum() or 1) + longitudinal / (longitudinal.sum() or 1)
    return Grid.of_quantiles(pilot[:, 3:], mixture, observable.shape, allowed)


@dataclass(frozen=True)
class Bins:
    """`starts` are cells, counted through the regions. A range's open end is None."""

    starts: list[int]
    ranges: dict[str, list[list[list[float | None]]]]


def choose_bins(
    spec: Spec, grids: Sequence[Grid], signal: SampleSums, backgrounds: Sequence[SampleSums]
) -> Bins:
    """From the prediction alone, never from the data."""
    observable = spec.observable
    total, variance = prediction([signal, *backgrounds])
    states = (signal.sums[NOMINAL] @ grouping(spec.states))[:, : len(spec.states)]
    starts, ranges, first = [], {}, 0
    for region, grid in zip(spec.regions, grids, strict=True):
        own = slice(first, first + grid.size)
        sums = np.column_stack([total[own], variance[own], states[own]])
        found = _merged(region, grid, sums, observable)
        boxes = grid.boxes()
        ranges[region] = [
            [
                [_finite(boxes[a][axis][0]), _finite(boxes[b - 1][axis][1])]
                for axis in range(len(observable.axes))
            ]
            for a, b in itertools.pairwise([*found, grid.size])
        ]
        starts += [first + start for start in found]
        first += grid.size
    return Bins(starts, ranges)


def _finite(edge: float) -> float | None:
    return edge if np.isfinite(edge) else None


def _merged(region: str, grid: Grid, sums: Array, observable: Observable) -> list[int]:
    def precise(cells: slice) -> bool:
        total, variance, *states = sums[cells].sum(axis=0)
        bounded = observable.edges or variance <= (observable.max_mc_error * total) ** 2
        return bool(total > 0 and min(states) >= 0 and bounded)

    def enough(cells: slice) -> bool:
        return precise(cells) and bool(
            observable.edges or sums[cells, 0].sum() >= observable.min_events
        )

    total, variance = sums[:, :2].sum(axis=0)
    if not total > 0:
        raise ConfigError(f"the region {region} is expected to have no events")
    if not observable.edges and variance > (observable.max_mc_error * total) ** 2:
        raise ConfigError(
            f"the region {region} has an MC error of {variance**0.5 / total:.1%} even as one bin. "
            "Simulate more events, or raise observable.max_mc_error."
        )
    return grid.merged(enough)
