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
from coffea_pol.fit.likelihood import Likelihood, Point, Quantity, error_of
from coffea_pol.fit.minimiser import NotConvergedError
from coffea_pol.fit.profile import DeeperMinimumError, Profile

_MOST_MINIMA = 5
# The data may fall as far below the predicted signal as they may rise above it.
_LEAST_SIGNAL = 1 / STRENGTH_BOUNDS[1]
# In events: a fitted expectation below this has been stopped by zero.
_NO_EVENTS = 1e-6
_CURE = (
    "Look for a very large variation, and for data far from the prediction. If there are only a "
    "few events, join states in `states`, or fix a strength in the workspace."
)


class Measurement:
    """`fiducial` gives each part of the signal its predicted `fraction`, and its `strength`, or
    its `nuisance` with the factor `kappa` at +1σ.
    """

    def __init__(
        self, workspace: Mapping[str, Any], fiducial: Mapping[str, Mapping[str, Any]]
    ) -> None:
        self.likelihood, self._fiducial = Likelihood(workspace), fiducial
        self._index = {name: n for n, name in enumerate(self.likelihood.names)}
        self.states = [name for name, part in fiducial.items() if "strength" in part]
        if missing := [s for s in self.states if fiducial[s]["strength"] not in self._index]:
            raise FitError(
                f"the workspace has no strength for {missing[0]}. Give that sample the normfactor "
                f"{fiducial[missing[0]]['strength']} again; it may be fixed."
            )
        self._strengths = {s: self._index[fiducial[s]["strength"]] for s in self.states}
        if not self.likelihood.free[self._strengths[self.states[0]]]:
            raise FitError(
                f"the strength of {self.states[0]} is fixed, but it is the one to be measured. "
                "Free it, or put another state first in `states`."
            )

    def _part(self, name: str, parameters: Array) -> float:
        part = self._fiducial[name]
        if name in self._strengths:
            return float(part["fraction"] * parameters[self._strengths[name]])
        pull = parameters[self._index[part["nuisance"]]] if part["nuisance"] in self._index else 0
        return float(part["fraction"] * part["kappa"] ** pull)

    def strength(self, state: str) -> Quantity:
        return operator.itemgetter(self._strengths[state])

    def fraction(self, state: str) -> Quantity:
        """σ_state / σ_UU, where σ_UU also holds the interference and the unlabelled events."""

        def of_parameters(parameters: Array) -> float:
            total = self._total(parameters)
            # NaN keeps a profile from crossing the pole.
            return self._part(state, parameters) / total if total > 0 else math.nan

        return of_parameters

    def _total(self, parameters: Array) -> float:
        """Give σ_UU over its prediction."""
        return sum(self._part(name, parameters) for name in self._fiducial)

    def asimov(self) -> Array:
        return self.likelihood.expected(self.likelihood.initial)

    def statistical_error(self, quantity: Quantity, parameters: Array) -> float:
        """With every nuisance fixed."""
        strengths = np.isin(np.arange(len(parameters)), list(self._strengths.values()))
        covariance = self.likelihood.covariance(parameters, strengths & self.likelihood.free)
        return error_of(quantity, parameters, covariance)

    def result(self, data: Array) -> dict[str, Any]:
        """Fit the data and profile each strength and fraction, or raise FitError."""
        likelihood = self.likelihood
        # Degenerate templates are named here, before they can make the minimiser fail.
        likelihood.covariance(likelihood.initial)
        if not data[: likelihood.bins].any():
            raise FitError(
                "every bin of the data is empty, so there is no fraction to measure. Check the "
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

    def _result_around(self, best: Point, data: Array) -> dict[str, Any]:
        likelihood = self.likelihood
        first = self.states[0]
        self._require_meaningful(best.parameters)
        covariance = likelihood.covariance(best.parameters)
        profiles: dict[str, dict[str, Profile]] = {"strength": {}, "fraction": {}}
        intervals: dict[str, dict[str, Any]] = {"strength": {}, "fraction": {}}
        for state in self.states:
            quantities = {"strength": self.strength(state), "fraction": self.fraction(state)}
            for kind, quantity in quantities.items():
                profile = Profile(likelihood, data, best, covariance, quantity)
                profiles[kind][state] = profile
                with _explained(f"the interval of the {kind} of {state}"):
                    intervals[kind][state] = {
                        "value": profile.value,
                        "low": self._end(profile, -1),
                        "high": self._end(profile, 1),
                        "error": profile.error,
                        "statistical_error": self.statistical_error(quantity, best.parameters),
                    }
        with _explained(f"the fit without {first}"):
            significance = _significance(profiles["strength"][first], first)
        degrees = len(data) - int(likelihood.free.sum())
        p_value = float(scipy.stats.chi2.sf(best.deviance, degrees)) if degrees > 0 else None
        return {
            "strengths": intervals["strength"],
            "fractions": intervals["fraction"],
            "significance": significance,
            "goodness_of_fit": {
                "deviance": best.deviance,
                "degrees_of_freedom": degrees,
                "p_value": p_value,
            },
            "scan": {kind: by_state[first].scan() for kind, by_state in profiles.items()},
            **self._parameters(best.parameters, covariance),
            "postfit": self.yields(best.parameters, covariance),
            "notes": self._notes(best.parameters, data),
        }

    def _out_of_range(self, parameters: Array) -> list[str]:
        """List the states whose strengths are stopped by a bound that has no physical meaning.

        A bound inside the default ones, such as zero, is the user's choice and part of the model.
        """
        at_bound = self.likelihood.at_bound(parameters)
        lowest, highest = STRENGTH_BOUNDS
        return [
            state
            for state, index in self._strengths.items()
            if at_bound[index] and not lowest < round(parameters[index], 3) < highest
        ]

    def _require_meaningful(self, parameters: Array) -> None:
        if stopped := self._out_of_range(parameters):
            index = self._strengths[stopped[0]]
            raise FitError(
                f"the strength of {stopped[0]} stops at its bound {parameters[index]:g}, which "
                "would bias every result. Check the luminosity and the cross sections. If they are "
                f"right, widen the `bounds` of {self.likelihood.names[index]} in the workspace."
            )
        total = self._total(parameters)
        if total < _LEAST_SIGNAL:
            raise FitError(
                f"the fitted signal is only {total:.2g} times the prediction. The interference "
                "stays at its prediction, so the fractions would have no meaning. Check the data, "
                "the luminosity, and the cross sections of the signal and the backgrounds."
            )

    def _end(self, profile: Profile, sigmas: float) -> float | None:
        """Find an interval's end. It is open, None, if a strength's bound would cut it short."""
        if not profile.error:
            return profile.value
        end = profile.end(sigmas)
        if end is None or self._out_of_range(end.parameters):
            return None
        return end.value

    def _notes(self, parameters: Array, data: Array) -> list[str]:
        """Say what puts the results in doubt."""
        likelihood = self.likelihood
        expected = likelihood.expected(parameters)[: likelihood.bins]
        empty = data[: likelihood.bins] == 0
        notes = []
        if empty.any():
            at_zero = empty & (expected < _NO_EVENTS)
            notes.append(
                f"The data have no event in {empty.sum()} of {likelihood.bins} bins, and the "
                f"expectation is fitted to zero in {at_zero.sum()}. With so few events the "
                "asymptotic intervals, significance and p-value are approximate."
            )
        total = self._total(parameters)
        if not 0.5 < total < 2:
            notes.append(
                f"The fitted signal is {total:.2g} times the prediction, but the interference and "
                "`other` do not scale with it, which biases the results. Check the normalisation."
            )
        if stopped := np.array(likelihood.names)[likelihood.at_bound(parameters)].tolist():
            notes.append(f"These parameters are fitted to a bound: {', '.join(stopped)}.")
        return notes

    def _parameters(self, values: Array, covariance: Array) -> dict[str, Any]:
        """Without the bins' own MC errors, which are many."""
        likelihood, errors = self.likelihood, np.sqrt(np.diag(covariance))
        nuisances = [
            n
            for n, name in enumerate(likelihood.names)
            if likelihood.free[n] and "[" not in name and n not in self._strengths.values()
        ]
        strengths = [n for n in self._strengths.values() if likelihood.free[n]]
        shown = [*strengths, *nuisances]
        correlation = covariance[np.ix_(shown, shown)] / np.outer(errors[shown], errors[shown])
        return {
            "pulls": {
                likelihood.names[n]: {"value": values[n], "error": errors[n]} for n in nuisances
            },
            "correlations": {
                "names": [likelihood.names[n] for n in shown],
                "matrix": correlation.tolist(),
            },
        }

    def yields(self, parameters: Array, covariance: Array) -> dict[str, Any]:
        """By region: each sample's events in each bin, and the error of their sum."""
        likelihood, model = self.likelihood, self.likelihood.model
        samples = np.asarray(model.main_model.expected_data(parameters, return_by_sample=True))
        slopes = likelihood.slopes(parameters)[: likelihood.bins]
        errors = np.sqrt(np.einsum("bp,pq,bq->b", slopes, covariance, slopes, optimize=True))
        return {
            region: {
                "samples": dict(zip(model.config.samples, samples[:, bins].tolist(), strict=True)),
                "errors": errors[bins].tolist(),
            }
            for region, bins in model.config.channel_slices.items()
        }

    def prefit(self) -> dict[str, Any]:
        """The errors are those of the nuisances' constraints."""
        config = self.likelihood.model.config
        widths = np.zeros(config.npars)
        for name in config.auxdata_order:
            widths[config.par_slice(name)] = config.param_set(name).width()
        return self.yields(self.likelihood.initial, np.diag(self.likelihood.free * widths**2))


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    """Say which fit failed to converge, and what may help."""
    try:
        yield
    except NotConvergedError as error:
        raise FitError(f"{what} did not converge ({error}). {_CURE}") from None


def _significance(strength: Profile, state: str) -> float:
    """Compute the root of −2 Δ ln L at the strength zero; zero if the best fit is below that."""
    if strength.value <= 1e-4 * strength.error:
        return 0.0
    point = strength.at(0)
    covered = 1 - point.value / strength.value
    if covered < 0.99:
        raise FitError(
            f"the strength of {state} cannot go below {point.value:.3g}, so its significance is "
            "unknown. Its `bounds` must include 0, and the other samples must be able to fill "
            "every bin that has data."
        )
    # The hold is not rigid, and the root of the rise is linear over so short a way.
    return math.sqrt(point.rise) / covered
