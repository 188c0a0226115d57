"""What each parameter of a workspace is: a strength, a free normalisation or a nuisance."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.fit.description import Summary
from coffea_pol.fit.likelihood import Likelihood
from coffea_pol.fit.results import Correlations, Pull

MC_STATISTICS = "MC statistics"
_MC_ERROR_KINDS = ("staterror", "shapesys")
# `templates` names every MC error so, also one that it must write as a shape of a single bin.
MC_ERROR_PREFIX = "staterror_"


def is_mc_error(name: str, kind: str) -> bool:
    """Tell whether a modifier stands for the statistical error of a simulation."""
    return kind in _MC_ERROR_KINDS or (kind == "histosys" and name.startswith(MC_ERROR_PREFIX))


class ParameterRoles:
    """The places of the strengths, the normalisations and the nuisances among the parameters.

    In a bare workspace each free normfactor is a strength.

    Attributes:
        strengths: By title, the one of interest first.
        normalisations: The other normfactors that are free or were, by their background's name.
        nuisances: The free nuisances by name, without those of single bins, which are many.
        unconstrained: Marks the free parameters that only the bins measure.
        sources: The group to which each auxiliary measurement belongs.
    """

    def __init__(
        self, likelihood: Likelihood, workspace: Mapping[str, Any], templates: Summary
    ) -> None:
        self._likelihood = likelihood
        self._config = likelihood.model.config
        self._modifiers = set(self._config.modifiers)
        settings = workspace["measurements"][0]["config"]["parameters"]
        self._has_stated_bounds = {setting["name"] for setting in settings if "bounds" in setting}
        if templates["strengths"]:
            self.strengths = self._named_strengths(templates["strengths"])
        else:
            self.strengths = self._strengths_of_bare_workspace()
        self.normalisations = self._normalisations(templates["normalisations"])
        mc_errors = {name for name, kind in self._modifiers if is_mc_error(name, kind)}
        others = {*self.strengths.values(), *self.normalisations.values()}
        self.nuisances = {
            name: index
            for index, name in enumerate(likelihood.names)
            if likelihood.free[index]
            and "[" not in name
            and name not in mc_errors
            and index not in others
        }
        self.unconstrained = likelihood.free.copy()
        self.sources: list[str] = []
        for name in self._config.auxdata_order:
            self.unconstrained[self._config.par_slice(name)] = False
            source = MC_STATISTICS if name in mc_errors else templates["sources"].get(name, name)
            self.sources += [source] * self._config.param_set(name).n_parameters

    def _named_strengths(self, parameters: Mapping[str, str]) -> dict[str, int]:
        """Find the templates' strengths."""
        names = self._likelihood.names
        indices = {}
        for title, parameter in parameters.items():
            if parameter not in names:
                raise FitError(
                    f"the workspace has no strength for {title}. Give that sample the normfactor "
                    f"{parameter} again; it may be fixed."
                )
            indices[title] = names.index(parameter)
        first = next(iter(indices))
        if not self._likelihood.free[indices[first]]:
            raise FitError(
                f"the strength of {first} is fixed, but it is the one to be measured. "
                "Free it, or put another state first in `states`."
            )
        return indices

    def _free_normfactors(self) -> dict[str, int]:
        return {
            name: index
            for index, name in enumerate(self._likelihood.names)
            if self._likelihood.free[index] and (name, "normfactor") in self._modifiers
        }

    def _strengths_of_bare_workspace(self) -> dict[str, int]:
        """Find the free normfactors, the parameter of interest first."""
        indices = self._free_normfactors()
        poi = self._config.poi_name
        if poi not in indices:
            raise FitError(
                f"the measurement's `poi` is {poi or 'empty'}, and must be a free "
                f"normfactor. The workspace has {', '.join(indices) or 'none'}."
            )
        return {poi: indices[poi]} | indices

    def _normalisations(self, parameters: Mapping[str, str]) -> dict[str, int]:
        """Find the backgrounds' normfactors, and those that an edit has added."""
        names = self._likelihood.names
        indices = {
            background: names.index(parameter)
            for background, parameter in parameters.items()
            if (parameter, "normfactor") in self._modifiers
        }
        known = {*indices.values(), *self.strengths.values()}
        added = {name: i for name, i in self._free_normfactors().items() if i not in known}
        return indices | added

    def out_of_range(self, parameters: Array) -> dict[str, int]:
        """Describe the strengths and normalisations that rest on a bound with no physical meaning.

        A bound inside the default ones, such as zero, is the user's choice and part of the model.
        The upper bound that pyhf gives a normfactor without `bounds` is nobody's choice.
        """
        at_bound = self._likelihood.at_bound(parameters)
        lowest, highest = STRENGTH_BOUNDS
        stopped = {}
        for kind, indices in (("strength", self.strengths), ("normalisation", self.normalisations)):
            for title, index in indices.items():
                value = round(parameters[index], 3)
                if self._likelihood.names[index] in self._has_stated_bounds:
                    is_chosen = lowest < value < highest
                else:
                    is_chosen = value == 0
                if at_bound[index] and not is_chosen:
                    stopped[f"the {kind} of {title}"] = index
        return stopped

    def constraint(self, nuisance: str) -> tuple[float, float]:
        """Give the centre and the width of a nuisance's constraint."""
        # All other constraints are unit Gaussians.
        if (nuisance, "lumi") not in self._modifiers:
            return 0.0, 1.0
        parameter = self._config.param_set(nuisance)
        return float(parameter.auxdata[0]), float(parameter.width()[0])

    def pulls(self, parameters: Array, covariance: Array) -> dict[str, Pull]:
        """Give each nuisance's value and error, in standard deviations of its constraint."""
        pulls = {}
        for name, index in self.nuisances.items():
            centre, width = self.constraint(name)
            value = float(parameters[index] - centre) / width
            pulls[name] = Pull(value=value, error=float(np.sqrt(covariance[index, index])) / width)
        return pulls

    def correlations(self, covariance: Array) -> Correlations:
        """Compute the correlations of the free strengths, normalisations and nuisances."""
        likelihood = self._likelihood
        factors = dict.fromkeys([*self.strengths.values(), *self.normalisations.values()])
        shown = [index for index in (*factors, *self.nuisances.values()) if likelihood.free[index]]
        matrix = correlation_matrix(covariance[np.ix_(shown, shown)])
        names = [likelihood.names[index] for index in shown]
        return Correlations(names=names, matrix=matrix.tolist())


def correlation_matrix(covariance: Array) -> Array:
    """Divide a covariance by the errors. A constant is correlated with nothing."""
    errors = np.sqrt(np.diag(covariance))
    products = np.outer(errors, errors)
    return np.divide(covariance, products, out=np.eye(len(errors)), where=products > 0)
