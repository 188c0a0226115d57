"""A sample's expected events in each cell, under each variation."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.spec import NOMINAL


@dataclass(frozen=True)
class SampleSums:
    """What `TemplateCollector` describes, in events. The last category is the whole sample."""

    sums: Mapping[str, Array]
    products: Array
    fiducial: Mapping[str, Array] = field(default_factory=dict)
    fiducial_products: Array = field(default_factory=lambda: np.zeros((1, 1)))

    @classmethod
    def of_totals(cls, totals: Mapping[str, Any], scale: float) -> Self:
        """Scale a dataset's collected sums to expected events."""
        return cls(
            {name: scale * sums for name, sums in totals.get("sums", {}).items()},
            scale**2 * totals.get("products", np.zeros(0)),
            {name: scale * sums for name, sums in totals.get("fiducial", {}).items()},
            scale**2 * totals.get("fiducial_products", np.zeros((1, 1))),
        )

    @classmethod
    def of_histogram(cls, values: Array, variances: Array) -> Self:
        """Make the sums of a sample that is given as a histogram."""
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
        """The whole sample's nominal events in each cell."""
        return self.sums[NOMINAL][:, -1]

    @property
    def variance(self) -> Array:
        """The variance of `total`."""
        return self.products[:, -1, -1]

    def binned(self, starts: Sequence[int]) -> Self:
        """Join the cells into bins, each of which starts at one of these cells."""
        sums = {name: np.add.reduceat(cells, starts) for name, cells in self.sums.items()}
        return dataclasses.replace(self, sums=sums, products=np.add.reduceat(self.products, starts))


def prediction(samples: Sequence[SampleSums]) -> tuple[Array, Array]:
    """Return the events that all the samples together predict, and their variance."""
    total = np.sum([sample.total for sample in samples], axis=0)
    variance = np.sum([sample.variance for sample in samples], axis=0)
    return total, variance
