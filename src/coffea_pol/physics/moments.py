"""Binned sums of several curves made from the same events, with their covariance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel


class Measured(NamedTuple):
    value: Array
    error: Array

    def scaled(self, factor: Array | float) -> "Measured":
        return Measured(self.value * factor, self.error * np.abs(factor))

    def plus(self, independent: "Measured") -> "Measured":
        return Measured(self.value + independent.value, np.hypot(self.error, independent.error))

    def over(self, other: "Measured", covariance: Array | float = 0) -> "Measured":
        with np.errstate(all="ignore"):
            ratio = np.divide(self.value, other.value)
            variance = self.error**2 - 2 * ratio * covariance + (ratio * other.error) ** 2
            return Measured(ratio, np.sqrt(np.maximum(variance, 0)) / np.abs(other.value))

    def merged(self, cuts: Array) -> "Measured":
        """Independent bins, joined between the edges numbered `cuts`."""
        return Measured(_join(self.value, cuts), np.sqrt(_join(self.error**2, cuts)))


def as_json(measured: Measured, offset: float = 0) -> Any:
    """One {value, error}, or a list for several bins. None where there is no finite value."""
    pairs = zip(np.ravel(measured.value).tolist(), np.ravel(measured.error).tolist(), strict=True)
    found = [{"value": v + offset, "error": e} if math.isfinite(v + e) else None for v, e in pairs]
    return found if len(found) > 1 else found[0]


def even_cuts(bins: int, most: int) -> Array:
    """The cuts that merge the first `bins` bins into at most `most`."""
    return np.append(np.arange(0, bins, math.ceil(bins / most)), bins)


def _join(values: Array, cuts: Array) -> Array:
    return np.add.reduceat(values[: cuts[-1]], cuts[:-1])


@kernel
def _fill(bins: Array, weights: Array, count: int) -> tuple[Array, Array]:
    curves = weights.shape[1]
    sums, products = np.zeros((count, curves)), np.zeros((count, curves, curves))
    for event in range(len(bins)):
        for a in range(curves):
            target = bins[event, a]
            if 0 <= target < count:
                sums[target, a] += weights[event, a]
                for b in range(curves):
                    if bins[event, b] == target:
                        products[target, a, b] += weights[event, a] * weights[event, b]
    return sums, products


@dataclass(frozen=True)
class Moments:
    """In each bin, Σ w_a for each curve and Σ w_a w_b for each two. Chunks add up."""

    names: tuple[str, ...]
    edges: Array
    sums: Array
    products: Array

    @classmethod
    def of(
        cls, weights: Mapping[str, Array], values: Array, edges: Sequence[float] | Array
    ) -> Self:
        """`values` is one observable, or (events, curves) if each curve has its own."""
        matrix, edges = np.column_stack(list(weights.values())).astype(float), np.asarray(edges)
        bins = np.searchsorted(edges, values, side="right") - 1
        bins = np.broadcast_to(bins if bins.ndim == 2 else bins[:, None], matrix.shape).copy()
        return cls(tuple(weights), edges, *_fill(bins, matrix, len(edges) - 1))

    @classmethod
    def total(cls, weights: Mapping[str, Array]) -> Self:
        return cls.of(weights, np.zeros(len(next(iter(weights.values())))), [0.0, 1.0])

    def __add__(self, other: Self) -> Self:
        sums, products = self.sums + other.sums, self.products + other.products
        return type(self)(self.names, self.edges, sums, products)

    def merged(self, cuts: Array) -> Self:
        sums, products = _join(self.sums, cuts), _join(self.products, cuts)
        return type(self)(self.names, self.edges[cuts], sums, products)

    def covariance(self, first: str, second: str) -> Array:
        return self.products[:, self.names.index(first), self.names.index(second)]

    def __getitem__(self, name: str) -> Measured:
        return Measured(self.sums[:, self.names.index(name)], np.sqrt(self.covariance(name, name)))

    def ratio(self, name: str, base: str) -> Measured:
        """What the two curves share cancels in the error. NaN in an empty bin."""
        return self[name].over(self[base], self.covariance(name, base))
