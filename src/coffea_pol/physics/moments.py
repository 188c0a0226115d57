"""Binned sums of several curves made from the same events, with their covariance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel


class Measured(NamedTuple):
    """A value with its standard error: one number of each, or one for each bin."""

    value: Array
    error: Array

    def scaled(self, factor: Array | float) -> "Measured":
        """Multiply by a factor that has no error."""
        return Measured(self.value * factor, self.error * np.abs(factor))

    def plus(self, independent: "Measured") -> "Measured":
        """Add an independent measurement, with the errors in quadrature."""
        return Measured(self.value + independent.value, np.hypot(self.error, independent.error))

    def divided_by(self, other: "Measured", covariance: Array | float = 0) -> "Measured":
        """Divide by another measurement, propagating the errors and their covariance linearly."""
        with np.errstate(all="ignore"):
            ratio = np.divide(self.value, other.value)
            variance = self.error**2 - 2 * ratio * covariance + (ratio * other.error) ** 2
            return Measured(ratio, np.sqrt(np.maximum(variance, 0)) / np.abs(other.value))

    def merged(self, cuts: Array) -> "Measured":
        """Merge independent bins, keeping only the edges whose indices are `cuts`."""
        return Measured(_sum_between(self.value, cuts), np.sqrt(_sum_between(self.error**2, cuts)))


def as_json(measured: Measured, offset: float = 0) -> Any:
    """Return {value + offset, error} for one bin, or a list of them for several.

    A bin without a finite value and error becomes None.
    """
    values = np.ravel(measured.value).tolist()
    errors = np.ravel(measured.error).tolist()
    entries = [
        {"value": value + offset, "error": error} if math.isfinite(value + error) else None
        for value, error in zip(values, errors, strict=True)
    ]
    return entries if len(entries) > 1 else entries[0]


def even_cuts(bins: int, most: int) -> Array:
    """Return the indices of the edges that merge the first `bins` bins into at most `most`."""
    return np.append(np.arange(0, bins, math.ceil(bins / most)), bins)


def _sum_between(values: Array, cuts: Array) -> Array:
    """Sum the rows from each of the indices `cuts` up to the next."""
    return np.add.reduceat(values[: cuts[-1]], cuts[:-1])


@kernel
def _fill(bins: Array, weights: Array, bin_count: int) -> tuple[Array, Array]:
    """Compute Σ w_a, (bins, curves), and Σ w_a w_b, (bins, curves, curves).

    `bins` and `weights` are (events, curves). Entries outside the bins are dropped.
    """
    curves = weights.shape[1]
    sums = np.zeros((bin_count, curves))
    products = np.zeros((bin_count, curves, curves))
    for event in range(len(bins)):
        for a in range(curves):
            index = bins[event, a]
            if 0 <= index < bin_count:
                sums[index, a] += weights[event, a]
                for b in range(curves):
                    if bins[event, b] == index:
                        products[index, a, b] += weights[event, a] * weights[event, b]
    return sums, products


@dataclass(frozen=True)
class Moments:
    """In each bin, Σ w_a for each curve and Σ w_a w_b for each two. Chunks add up.

    `sums` is (bins, curves) and `products` is (bins, curves, curves), in the order of `names`.
    """

    names: tuple[str, ...]
    edges: Array
    sums: Array
    products: Array

    @classmethod
    def of(
        cls, weights: Mapping[str, Array], values: Array, edges: Sequence[float] | Array
    ) -> Self:
        """Fill the bins with each curve's event weights.

        `values` is one observable, (events,), or (events, curves) if each curve has its own.
        """
        matrix = np.column_stack(list(weights.values())).astype(float)
        edges = np.asarray(edges)
        bins = np.searchsorted(edges, values, side="right") - 1
        if bins.ndim != 2:
            bins = bins[:, None]
        bins = np.broadcast_to(bins, matrix.shape).copy()
        sums, products = _fill(bins, matrix, len(edges) - 1)
        return cls(names=tuple(weights), edges=edges, sums=sums, products=products)

    @classmethod
    def total(cls, weights: Mapping[str, Array]) -> Self:
        """Sum each curve's event weights in a single bin."""
        events = len(next(iter(weights.values())))
        return cls.of(weights, values=np.zeros(events), edges=[0.0, 1.0])

    def __add__(self, other: Self) -> Self:
        return replace(self, sums=self.sums + other.sums, products=self.products + other.products)

    def merged(self, cuts: Array) -> Self:
        """Merge bins, keeping only the edges whose indices are `cuts`."""
        return replace(
            self,
            edges=self.edges[cuts],
            sums=_sum_between(self.sums, cuts),
            products=_sum_between(self.products, cuts),
        )

    def covariance(self, first: str, second: str) -> Array:
        """Return the covariance of two curves in each bin."""
        return self.products[:, self.names.index(first), self.names.index(second)]

    def __getitem__(self, name: str) -> Measured:
        """Return one curve's sum in each bin, with its statistical error."""
        return Measured(
            value=self.sums[:, self.names.index(name)], error=np.sqrt(self.covariance(name, name))
        )

    def ratio(self, name: str, base: str) -> Measured:
        """Divide one curve by another. What they share cancels in the error; empty bins are NaN."""
        return self[name].divided_by(self[base], self.covariance(name, base))
