"""The functions of the parameters that are measured: strengths, their sums, and ratios of sums.

Each is a `factor` times a `form`. Two of the same form share their profile likelihood.
"""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from coffea_pol.core.arrays import Array

# Coefficients whose ratios agree to so many digits give the same form.
_DIGITS = 10


class TermScaling(NamedTuple):
    """The product of a strength, if there is one, and of κ^θ for some nuisances.

    Attributes:
        strength: The strength's place among the parameters.
        norms: Each nuisance's place, with its κ.
    """

    strength: int | None = None
    norms: tuple[tuple[int, float], ...] = ()

    def __call__(self, parameters: Array) -> float:
        """Compute the product."""
        product = 1.0 if self.strength is None else parameters[self.strength]
        for index, kappa in self.norms:
            product *= kappa ** parameters[index]
        return product


class ScaledSum:
    """A sum of predicted numbers, each of which scales with the parameters in its own way.

    Attributes:
        predicted: Its value where every strength is one and every nuisance is zero.
        factor: The first of the numbers.
        form: The sum in units of that number.
    """

    def __init__(self, terms: Mapping[TermScaling, float]) -> None:
        self._terms = list(terms.items())
        self.predicted = float(sum(terms.values()))
        self.factor = next(iter(terms.values()), 1.0)
        self.form: Hashable = frozenset(
            (scaling, f"{number / self.factor:.{_DIGITS}g}") for scaling, number in self._terms
        )

    def __call__(self, parameters: Array) -> float:
        """Compute the sum."""
        return float(sum(number * scaling(parameters) for scaling, number in self._terms))


class ScaledRatio:
    """A part's share of a whole, with the attributes of a `ScaledSum`."""

    def __init__(self, part: ScaledSum, whole: ScaledSum) -> None:
        self._part = part
        self._whole = whole
        self.predicted = part.predicted / whole.predicted
        self.factor = part.factor / whole.factor
        self.form: Hashable = (part.form, whole.form)

    def __call__(self, parameters: Array) -> float:
        """Compute the share. It is NaN beyond the pole, which keeps a profile from crossing it."""
        whole = self._whole(parameters)
        return self._part(parameters) / whole if whole > 0 else math.nan


ScaledQuantity = ScaledSum | ScaledRatio


def parameter_at(index: int) -> ScaledSum:
    """Return one of the parameters, as a function of them all."""
    return ScaledSum({TermScaling(strength=index): 1.0})


def share_of(part: ScaledSum, whole: ScaledSum) -> ScaledQuantity:
    """Divide two sums. A share that no parameter can change is exactly constant."""
    if not part.form:
        return part
    if part.form == whole.form:
        return ScaledSum({TermScaling(): part.factor / whole.factor})
    return ScaledRatio(part, whole)
