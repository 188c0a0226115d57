"""The signal's fiducial cross section and its fractions, as functions of the parameters."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from coffea_pol.core.arrays import Array
from coffea_pol.fit.likelihood import Quantity

# The entry `fiducial` of the templates' summary. It gives each component its predicted `fraction`,
# and either its `strength`, or its `nuisance` with the factor `kappa` at +1σ.
Fiducial = Mapping[str, Mapping[str, Any]]
# A fraction below this is the rounding of single-precision weights whose sum vanishes.
_ROUNDING = 1e-7


def floating_components(fiducial: Fiducial) -> list[str]:
    """List the components that have a strength, the one of interest first."""
    return [name for name, component in fiducial.items() if "strength" in component]


def signed_templates(summary: Mapping[str, Any]) -> list[str]:
    """List the templates whose sum may have either sign.

    In a templates' summary that does not name them, they are the fixed components.
    """
    if "signed" in summary:
        return list(summary["signed"])
    floating = floating_components(summary["fiducial"])
    return [name for name in summary["fiducial"] if name not in floating]


class FiducialCrossSection:
    """The sum of the signal's components, in units of its prediction.

    Attributes:
        fixed: The components that add to it and have no strength.
        has_free_fractions: Whether several components add to it, so that their shares can vary.
    """

    def __init__(self, fiducial: Fiducial, parameter_names: Sequence[str]) -> None:
        self._index = {name: index for index, name in enumerate(parameter_names)}
        self._components = {
            name: component
            for name, component in fiducial.items()
            if abs(component["fraction"]) >= _ROUNDING
        }
        floating = floating_components(fiducial)
        self.fixed = [name for name in self._components if name not in floating]
        self.has_free_fractions = len(self._components) > 1

    def total(self, parameters: Array) -> float:
        """Compute the cross section over its prediction."""
        return sum(self._contribution(name, parameters) for name in self._components)

    def fraction(self, name: str) -> Quantity:
        """Return a component's share of the total, as a function of the parameters."""
        if name not in self._components:
            return lambda parameters: 0.0
        if not self.has_free_fractions:
            return lambda parameters: 1.0

        def share(parameters: Array) -> float:
            total = self.total(parameters)
            # NaN keeps a profile from crossing the pole.
            return self._contribution(name, parameters) / total if total > 0 else math.nan

        return share

    def _contribution(self, name: str, parameters: Array) -> float:
        """Compute what one component adds to the total."""
        component = self._components[name]
        if "strength" in component:
            factor = parameters[self._index[component["strength"]]]
        elif component["nuisance"] in self._index:
            factor = component["kappa"] ** parameters[self._index[component["nuisance"]]]
        else:
            factor = 1
        return float(component["fraction"] * factor)
