"""A sample's expected events in each cell, under each variation."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.spec import NOMINAL

# The variations that may apply to some events alone. The others keep their nominal weight.
_MAY_BE_LIMITED = ("weights/", "momenta/", "alternatives/")


@dataclass(frozen=True)
class SampleSums:
    """What `TemplateCollector` describes, in events.

    Attributes:
        sums: By variation, as (generator-level bins, cells, categories). The last category is the
            whole. A sample that is no signal has one bin and one category.
        products: The nominal Σ w_a w_b, as (generator-level bins, cells, categories, categories).
        fiducial: A signal's sums inside the generator-level cuts, by theory variation, as
            (generator-level bins, moments, categories). The first moment is the sum itself, and
            each other has the estimator of a measured coefficient as a factor.
        fiducial_products: Their nominal Σ w_a w_b.
    """

    sums: Mapping[str, Array]
    products: Array
    fiducial: Mapping[str, Array] = field(default_factory=dict)
    fiducial_products: Array = field(default_factory=lambda: np.zeros((1, 1, 1)))

    @classmethod
    def of_totals(cls, totals: Mapping[str, Any], scale: float) -> Self:
        """Scale a dataset's collected sums to expected events."""
        fiducial_products = totals.get("fiducial_products", np.zeros((1, 1, 1)))
        bins, categories, _ = fiducial_products.shape
        products = totals.get("products", np.zeros(0))
        return cls(
            sums={
                name: scale * sums.reshape(bins, -1, categories)
                for name, sums in totals.get("sums", {}).items()
            },
            products=scale**2 * products.reshape(bins, -1, categories, categories),
            fiducial={name: scale * sums for name, sums in totals.get("fiducial", {}).items()},
            fiducial_products=scale**2 * fiducial_products,
        )

    @classmethod
    def of_histogram(cls, values: Array, variances: Array) -> Self:
        """Make the sums of a sample that is given as a histogram."""
        return cls({NOMINAL: values[None, :, None]}, variances[None, :, None, None])

    def __add__(self, other: Self) -> Self:
        odd = {*self.sums, *self.fiducial} ^ {*other.sums, *other.fiducial}
        if odd := {name for name in odd if not name.startswith(_MAY_BE_LIMITED)}:
            raise ConfigError(f"only some of its datasets have the variation {min(odd)}")
        return type(self)(
            sums=add_by_variation([self.sums, other.sums]),
            products=self.products + other.products,
            fiducial=add_by_variation([self.fiducial, other.fiducial]),
            fiducial_products=self.fiducial_products + other.fiducial_products,
        )

    @property
    def total(self) -> Array:
        """The whole sample's nominal events in each cell."""
        return self.sums[NOMINAL][:, :, -1].sum(axis=0)

    @property
    def in_cuts(self) -> Array:
        """A signal's nominal events inside the cuts, as (categories,)."""
        return self.fiducial[NOMINAL][:, 0].sum(axis=0)

    @property
    def variance(self) -> Array:
        """The variance of `total`."""
        return self.products[:, :, -1, -1].sum(axis=0)

    def of_components(self, mask: Array) -> tuple[Array, Array]:
        """Return the nominal events of some components in each cell, and their variance."""
        chosen = np.append(mask, False).astype(float)
        events = self.sums[NOMINAL].sum(axis=0) @ chosen
        return events, self.products.sum(axis=0) @ chosen @ chosen

    def binned(self, starts: Sequence[int]) -> Self:
        """Join the cells into bins, each of which starts at one of these cells."""
        sums = {name: np.add.reduceat(cells, starts, axis=1) for name, cells in self.sums.items()}
        products = np.add.reduceat(self.products, starts, axis=1)
        return dataclasses.replace(self, sums=sums, products=products)

    def keeping(self, mask: Array) -> Self:
        """Keep the components that a mask marks, and make their sum the whole."""
        matrix = keeping_matrix(mask)
        return type(self)(
            sums={name: sums @ matrix for name, sums in self.sums.items()},
            products=matrix.T @ self.products @ matrix,
            fiducial={name: sums @ matrix for name, sums in self.fiducial.items()},
            fiducial_products=matrix.T @ self.fiducial_products @ matrix,
        )


def keeping_matrix(mask: Array) -> Array:
    """Make the matrix that keeps some components of the categories, with their sum as the whole."""
    kept = np.append(mask, False).astype(float)
    matrix = np.diag(kept)
    matrix[:, -1] = kept
    return matrix


def variation_names(parts: Iterable[Mapping[str, Any]]) -> list[str]:
    """List the variations that any of the parts has, in their order."""
    return list(dict.fromkeys(name for part in parts for name in part))


def under(by_variation: Mapping[str, Array], name: str) -> Array:
    """Return the sums under a variation, which are the nominal ones if it does not apply."""
    return by_variation.get(name, by_variation[NOMINAL])


def add_by_variation(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Add sums up under each variation that any of them has."""
    return {
        name: np.sum([under(part, name) for part in parts], axis=0)
        for name in variation_names(parts)
    }


def prediction(samples: Sequence[SampleSums]) -> tuple[Array, Array]:
    """Return the events that all the samples together predict, and their variance."""
    total = np.sum([sample.total for sample in samples], axis=0)
    variance = np.sum([sample.variance for sample in samples], axis=0)
    return total, variance
