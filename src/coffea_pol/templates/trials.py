"""A model at trial values of its parameters, at which an export's MC errors are judged.

The samples are independent, and a sample's MC error follows its own fitted yield (Barlow and
Beeston, Comput. Phys. Commun. 77 (1993) 219, with Gaussian constraints). The templates of one
sample share their events, so they move together.
"""

from collections.abc import Collection

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.templates.model import StatisticalModel

# The significance needs the parameter of interest at zero. The others are larger and better known.
_VALUES_OF_INTEREST = (0.0, 2.0)
_OTHER_VALUES = (0.5, 1.5)
# The error of a single event equals its weight, but for rounding.
_ROUNDING = 1e-3


class Trials:
    """The templates with one parameter moved at a time: each strength, and each nuisance by ±1σ.

    Attributes:
        model: The model.
        nominal: Its events, as (templates, bins).
        parameters: The parameter that each trial moves.
        factors: What strengths and norms multiply a template by, as (trials, templates, bins).
        yields: The events with the shapes' changes too, as (trials, templates, bins).
        bin_variance: Each bin's nominal variance, from the data and from the simulation.
    """

    def __init__(self, model: StatisticalModel) -> None:
        self.model = model
        self.nominal = np.array([template.nominal for template in model.templates], float)
        nuisances = dict.fromkeys(name for t in model.templates for name in (*t.norms, *t.shapes))
        parameters = [*model.strengths, *nuisances]
        self.parameters = [name for name in parameters for _ in range(2)]
        self.factors = np.ones((len(self.parameters), *self.nominal.shape))
        morphed = self.factors * self.nominal
        pairs = {name: slice(2 * place, 2 * place + 2) for place, name in enumerate(parameters)}
        for row, template in enumerate(model.templates):
            if template.strength:
                is_of_interest = template.strength == parameters[0]
                values = _VALUES_OF_INTEREST if is_of_interest else _OTHER_VALUES
                self.factors[pairs[template.strength], row] = np.array(values)[:, None]
            for region, bins in model.regions.items():
                for name, factor in template.norms_in(region).items():
                    self.factors[pairs[name], row, bins] = [[factor], [1 / factor]]
            for name, sides in template.shapes.items():
                morphed[pairs[name], row] = sides
        self.yields = self.factors * morphed
        self.bin_variance = model.expected + model.variance

    def is_scalable(self, samples: Collection[str], bins: slice = slice(None)) -> Array:
        """Mark the bins where a factor can carry these samples' error: their sum is no smaller.

        Only negative weights make a sum smaller than its error.
        """
        events = self.nominal[self.model.rows_of(samples), bins].sum(axis=0)
        variance = sum(self.model.variances[sample][bins] for sample in samples)
        return (events > 0) & (events >= (1 - _ROUNDING) * np.sqrt(variance))

    def growth(self, samples: Collection[str], bins: slice = slice(None)) -> Array:
        """Divide these samples' sum in each trial by the nominal. Unless scalable, it is 1."""
        rows = self.model.rows_of(samples)
        moved = self.yields[:, rows, bins].sum(axis=1)
        nominal = self.nominal[rows, bins].sum(axis=0)
        is_scalable = self.is_scalable(samples, bins)
        return np.divide(moved, nominal, out=np.ones_like(moved), where=is_scalable)

    def error_parts(self, sample: str) -> Array:
        """Split a sample's error among its templates, as (templates, bins) that add up to it."""
        nominal = self.nominal[self.model.rows_of([sample])]
        parts = shares_by_size(nominal)
        np.divide(nominal, nominal.sum(axis=0), out=parts, where=self.is_scalable([sample]))
        return parts * np.sqrt(self.model.variances[sample])

    def additive_variance(self, sample: str) -> Array:
        """Return a sample's variance in each trial, if its error follows all but the shapes."""
        factors = self.factors[:, self.model.rows_of([sample])]
        return (factors * self.error_parts(sample)).sum(axis=1) ** 2

    def variance(self, sample: str) -> Array:
        """Return a sample's MC variance as it ought to be, as (trials, bins)."""
        scaled = self.model.variances[sample] * self.growth([sample]) ** 2
        return np.where(self.is_scalable([sample]), scaled, self.additive_variance(sample))


def shares_by_size(nominal: Array) -> Array:
    """Share each bin out among (templates, bins) by magnitude. An empty one goes to the first."""
    sizes = np.abs(nominal).astype(float)
    sizes[0, ~sizes.any(axis=0)] = 1
    return sizes / sizes.sum(axis=0)
