"""Strengths and fiducial fractions with their intervals, and the significance."""

import contextlib
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.stats

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.fit.fiducial import Fiducial, FiducialCrossSection, floating_components
from coffea_pol.fit.likelihood import FitPoint, Likelihood, Quantity, error_of
from coffea_pol.fit.minimiser import NotConvergedError
from coffea_pol.fit.profile import DeeperMinimumError, Profile
from coffea_pol.fit.results import Correlations, FitInterval, FitResult, GoodnessOfFit, Pull, Scans
from coffea_pol.fit.yields import yields_at

_MOST_MINIMA = 5
# The data may fall as far below the predicted signal as they may rise above it.
_LEAST_SIGNAL = 1 / STRENGTH_BOUNDS[1]
# In events: a fitted expectation below this has been stopped by zero.
NO_EVENTS = 1e-6
# Over this share of the way from the best fit to zero, the root of −2 Δ ln L is taken as linear.
_LINEAR_SHARE = 1e-4
_CURE = (
    "Look for a very large variation, and for data far from the prediction. If there are only a "
    "few events, join states in `states`, or fix a strength in the workspace."
)


class Measurement:
    """A workspace's likelihood, with the strengths and the fractions that are measured in it.

    `fiducial` names the components and their strengths. If it is empty, the workspace is bare:
    each free normfactor is a component, and there are no fractions.

    Attributes:
        likelihood: That of the workspace's first measurement.
        components: The floating components, the one of interest first.
    """

    def __init__(self, workspace: Mapping[str, Any], fiducial: Fiducial) -> None:
        self.likelihood = Likelihood(workspace)
        self._is_bare = not fiducial
        self._cross_section = FiducialCrossSection(fiducial, self.likelihood.names)
        if self._is_bare:
            self._strength_indices = _free_normfactors(self.likelihood)
        else:
            self._strength_indices = _strengths_of_components(self.likelihood, fiducial)
        self.components = list(self._strength_indices)
        settings = workspace["measurements"][0]["config"]["parameters"]
        self._has_stated_bounds = {setting["name"] for setting in settings if "bounds" in setting}

    def strength(self, component: str) -> Quantity:
        """Return a component's strength, as a function of the parameters."""
        return operator.itemgetter(self._strength_indices[component])

    def fraction(self, component: str) -> Quantity:
        """Return its share of the fiducial cross section, which holds the fixed components too."""
        return self._cross_section.fraction(component)

    def asimov(self) -> Array:
        """Return the bins and auxiliary measurements that the initial values predict."""
        return self.likelihood.expected(self.likelihood.initial)

    def statistical_error(self, quantity: Quantity, parameters: Array) -> float:
        """Compute a quantity's error with every nuisance fixed."""
        is_strength = np.isin(np.arange(len(parameters)), list(self._strength_indices.values()))
        covariance = self.likelihood.covariance(parameters, is_strength & self.likelihood.free)
        return error_of(quantity, parameters, covariance)

    def result(self, data: Array) -> FitResult:
        """Fit the data and profile each strength and fraction, or raise FitError."""
        likelihood = self.likelihood
        # Degenerate templates are named here, before they can make the minimiser fail.
        likelihood.covariance(likelihood.initial)
        if not data[: likelihood.bins].any():
            measured = "strength" if self._is_bare else "fraction"
            raise FitError(
                f"every bin of the data is empty, so there is no {measured} to measure. Check the "
                "data's files and selection."
            )
        start = likelihood.initial
        for _ in range(_MOST_MINIMA):
            with _explained("the fit"):
                best = likelihood.fit(data, start)
            try:
                return self._result_around(best, data)
            except DeeperMinimumError as deeper:
                start = deeper.parameters
        raise FitError(f"the likelihood has many local maxima. {_CURE}")

    def _result_around(self, best: FitPoint, data: Array) -> FitResult:
        """Profile around a best fit, or raise DeeperMinimumError if a better one turns up."""
        likelihood = self.likelihood
        self._require_meaningful(best.parameters)
        covariance = likelihood.covariance(best.parameters)

        def profile_of(quantity: Quantity) -> Profile:
            return Profile(likelihood, data, best, covariance, quantity)

        strengths = {name: profile_of(self.strength(name)) for name in self.components}
        fractions = {}
        if not self._is_bare:
            fractions = {name: profile_of(self.fraction(name)) for name in self.components}
        strength_intervals = self._intervals("strength", strengths, best)
        fraction_intervals = self._intervals("fraction", fractions, best)

        first = self.components[0]
        notes = self._notes(best.parameters, data)
        try:
            with _explained(f"the fit without {first}"):
                significance = self._significance(strengths[first], best, data)
        except _NoSignificanceError as reason:
            significance = None
            notes.append(f"{first} has no significance, since {reason}.")
        scans = Scans(
            strength=strengths[first].scan(),
            fraction=fractions[first].scan() if fractions else [],
        )
        return FitResult(
            strengths=strength_intervals,
            fractions=fraction_intervals,
            significance=significance,
            goodness_of_fit=self._goodness_of_fit(best, data),
            scan=scans,
            pulls=self._pulls(best.parameters, covariance),
            correlations=self._correlations(covariance),
            postfit=yields_at(likelihood, best.parameters, covariance),
            notes=notes,
        )

    def _intervals(
        self, kind: str, profiles: Mapping[str, Profile], best: FitPoint
    ) -> dict[str, FitInterval]:
        """Find each component's interval. `kind` names the profiled quantity in errors."""
        intervals = {}
        for component, profile in profiles.items():
            with _explained(f"the interval of the {kind} of {component}"):
                intervals[component] = FitInterval(
                    value=profile.value,
                    low=self._end(profile, -1),
                    high=self._end(profile, 1),
                    error=profile.error,
                    statistical_error=self.statistical_error(profile.quantity, best.parameters),
                )
        return intervals

    def _end(self, profile: Profile, sigmas: float) -> float | None:
        """Find an interval's end. It is open, None, if a strength's bound would cut it short."""
        if not profile.error:
            return profile.value
        end = profile.end(sigmas)
        if end is None or self._out_of_range(end.parameters):
            return None
        return end.value

    def _significance(self, strength: Profile, best: FitPoint, data: Array) -> float:
        """Compute the root of −2 Δ ln L at the strength zero; zero for a best fit below that."""
        if strength.value <= 1e-4 * strength.error:
            return 0.0
        first = self.components[0]
        index = self._strength_indices[first]
        lowest = self.likelihood.bounds[index, 0]
        if lowest > 0.01 * strength.value:
            if self._is_bare:
                raise _NoSignificanceError("its `bounds` do not include 0")
            raise FitError(
                f"the strength of {first} cannot go below {lowest:.3g}, so its significance is "
                "unknown. Its `bounds` must include 0."
            )
        held = strength.at(0)
        covered = 1 - held.value / strength.value
        if abs(1 - covered) < _LINEAR_SHARE:
            return math.sqrt(held.rise) / covered
        # The hold is not rigid, and gives way where little else can fill the bins.
        for start in (held.parameters.copy(), self.likelihood.initial.copy()):
            start[index] = 0
            if math.isfinite(self.likelihood.deviance(start, data)):
                without = self.likelihood.with_fixed(index).fit(data, start)
                return math.sqrt(max(without.deviance - best.deviance, 0))
        raise _NoSignificanceError("the other samples cannot fill every bin that has data")

    def _goodness_of_fit(self, best: FitPoint, data: Array) -> GoodnessOfFit:
        """Test the best fit against the saturated model."""
        degrees = len(data) - int(self.likelihood.free.sum())
        p_value = float(scipy.stats.chi2.sf(best.deviance, degrees)) if degrees > 0 else None
        return GoodnessOfFit(deviance=best.deviance, degrees_of_freedom=degrees, p_value=p_value)

    def _out_of_range(self, parameters: Array) -> list[str]:
        """List the components whose strengths are stopped by a bound with no physical meaning.

        A bound inside the default ones, such as zero, is the user's choice and part of the model.
        The upper bound that pyhf gives a strength without `bounds` is nobody's choice.
        """
        at_bound = self.likelihood.at_bound(parameters)
        lowest, highest = STRENGTH_BOUNDS
        stopped = []
        for component, index in self._strength_indices.items():
            value = round(parameters[index], 3)
            if self.likelihood.names[index] in self._has_stated_bounds:
                is_chosen = lowest < value < highest
            else:
                is_chosen = value == 0
            if at_bound[index] and not is_chosen:
                stopped.append(component)
        return stopped

    def _require_meaningful(self, parameters: Array) -> None:
        """Raise FitError if a bound biases the best fit, or it leaves no signal to share out."""
        if stopped := self._out_of_range(parameters):
            index = self._strength_indices[stopped[0]]
            raise FitError(
                f"the strength of {stopped[0]} stops at its bound {parameters[index]:g}, which "
                "would bias every result. Check the luminosity and the cross sections. If they are "
                f"right, widen the `bounds` of {self.likelihood.names[index]} in the workspace."
            )
        total = self._cross_section.total(parameters)
        if self._cross_section.has_free_fractions and total < _LEAST_SIGNAL:
            raise FitError(
                f"the fitted signal is only {total:.2g} times the prediction, so the fractions "
                "would have no meaning. Check the data, the luminosity, and the cross sections of "
                "the signal and the backgrounds."
            )

    def _notes(self, parameters: Array, data: Array) -> list[str]:
        """Say what puts the results in doubt."""
        likelihood = self.likelihood
        expected = likelihood.expected(parameters)[: likelihood.bins]
        empty = data[: likelihood.bins] == 0
        notes = []
        if empty.any():
            at_zero = empty & (expected < NO_EVENTS)
            notes.append(
                f"The data have no event in {empty.sum()} of {likelihood.bins} bins, and the "
                f"expectation is fitted to zero in {at_zero.sum()}. With so few events the "
                "asymptotic intervals, significance and p-value are approximate."
            )
        total = self._cross_section.total(parameters)
        fixed = self._cross_section.fixed
        if fixed and not 0.5 < total < 2:
            notes.append(
                f"The fitted signal is {total:.2g} times the prediction, but its fixed components "
                f"({', '.join(fixed)}) do not scale with it, which biases the results. Check the "
                "normalisation."
            )
        stopped = np.array(likelihood.names)[likelihood.at_bound(parameters)].tolist()
        if stopped:
            notes.append(f"These parameters are fitted to a bound: {', '.join(stopped)}.")
        return notes

    def _nuisance_indices(self) -> list[int]:
        """List the free nuisances, without the parameters of single bins, which are many."""
        strengths = self._strength_indices.values()
        return [
            index
            for index, name in enumerate(self.likelihood.names)
            if self.likelihood.free[index] and "[" not in name and index not in strengths
        ]

    def _pulls(self, parameters: Array, covariance: Array) -> dict[str, Pull]:
        """Give each nuisance's value and error, in standard deviations of its constraint."""
        config = self.likelihood.model.config
        pulls = {}
        for index in self._nuisance_indices():
            name = self.likelihood.names[index]
            value = float(parameters[index])
            error = math.sqrt(covariance[index, index])
            # All other constraints are unit Gaussians already.
            if (name, "lumi") in config.modifiers:
                constraint = config.param_set(name)
                value = (value - constraint.auxdata[0]) / constraint.width()[0]
                error /= constraint.width()[0]
            pulls[name] = Pull(value=value, error=error)
        return pulls

    def _correlations(self, covariance: Array) -> Correlations:
        """Compute the correlations of the free strengths and the nuisances."""
        likelihood = self.likelihood
        strengths = [index for index in self._strength_indices.values() if likelihood.free[index]]
        shown = [*strengths, *self._nuisance_indices()]
        errors = np.sqrt(np.diag(covariance))[shown]
        matrix = covariance[np.ix_(shown, shown)] / np.outer(errors, errors)
        names = [likelihood.names[index] for index in shown]
        return Correlations(names=names, matrix=matrix.tolist())


class _NoSignificanceError(Exception):
    """The model has no hypothesis without the first component. The message says why."""


def _strengths_of_components(likelihood: Likelihood, fiducial: Fiducial) -> dict[str, int]:
    """Find each floating component's strength among the parameters."""
    indices = {}
    for component in floating_components(fiducial):
        strength = fiducial[component]["strength"]
        if strength not in likelihood.names:
            raise FitError(
                f"the workspace has no strength for {component}. Give that sample the normfactor "
                f"{strength} again; it may be fixed."
            )
        indices[component] = likelihood.names.index(strength)
    first = next(iter(indices))
    if not likelihood.free[indices[first]]:
        raise FitError(
            f"the strength of {first} is fixed, but it is the one to be measured. "
            "Free it, or put another state first in `states`."
        )
    return indices


def _free_normfactors(likelihood: Likelihood) -> dict[str, int]:
    """Find the free normfactors among the parameters, the parameter of interest first."""
    config = likelihood.model.config
    indices = {
        name: index
        for index, name in enumerate(likelihood.names)
        if likelihood.free[index] and (name, "normfactor") in config.modifiers
    }
    if config.poi_name not in indices:
        raise FitError(
            f"the measurement's `poi` is {config.poi_name or 'empty'}, and must be a free "
            f"normfactor. The workspace has {', '.join(indices) or 'none'}."
        )
    return {config.poi_name: indices[config.poi_name]} | indices


@contextlib.contextmanager
def _explained(fit_name: str) -> Iterator[None]:
    """Say which fit failed to converge, and what may help."""
    try:
        yield
    except NotConvergedError as error:
        raise FitError(f"{fit_name} did not converge ({error}). {_CURE}") from None
