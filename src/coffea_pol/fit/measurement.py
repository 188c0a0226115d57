"""Strengths, fiducial fractions and cross sections with their intervals, and the significance."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import scipy.stats

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.fit.description import Summary, upgraded
from coffea_pol.fit.distributions import DistributionModel
from coffea_pol.fit.fiducial import FiducialSignal
from coffea_pol.fit.intervals import IntervalFinder
from coffea_pol.fit.likelihood import FitPoint, Likelihood, Quantity, error_of
from coffea_pol.fit.minimiser import NotConvergedError
from coffea_pol.fit.profile import DeeperMinimumError
from coffea_pol.fit.progress import counting_steps
from coffea_pol.fit.quantities import ScaledQuantity, parameter_at
from coffea_pol.fit.results import (
    NO_EVENTS,
    TOTAL,
    BinCovariance,
    BinResult,
    Breakdown,
    CrossSections,
    FitInterval,
    FitResult,
    GoodnessOfFit,
    Measurand,
    Pull,
    Scans,
)
from coffea_pol.fit.roles import ParameterRoles
from coffea_pol.fit.significance import (
    NoSignificanceError,
    ZeroOutOfBoundsError,
    significance_below,
    significance_of_any,
    significance_of_one,
)
from coffea_pol.fit.uncertainties import ErrorPropagation
from coffea_pol.fit.yields import yields_at

_MOST_MINIMA = 5
# The data may fall as far below the predicted signal as they may rise above it.
_LEAST_SIGNAL = 1 / STRENGTH_BOUNDS[1]
# The p-value below which a fit gets a warning.
_POOR_FIT = 0.001
# A nuisance gets a note if the fit leaves less than this share of its uncertainty.
_TIGHT_CONSTRAINT = 1 / 3
# The best fit, the significances, the scans and the sources come beside the intervals.
_OTHER_STEPS = 4
_CURE = (
    "Look for a very large variation, and for data far from the prediction. If there are only a "
    "few events, join states in `states`, or fix a strength in the workspace."
)


class Measurement:
    """A workspace's likelihood, with the quantities that are measured in it.

    `templates` is the templates' summary. If it is empty, the workspace is bare: each free
    normfactor is a strength, and there are neither fractions nor cross sections.

    Attributes:
        likelihood: That of the workspace's first measurement.
        roles: Which of its parameters are strengths, normalisations and nuisances.
        signal: The states, the generator-level bins and the energies.
    """

    def __init__(self, workspace: Mapping[str, Any], templates: Summary) -> None:
        described = upgraded(templates)
        self.likelihood = Likelihood(workspace)
        self.roles = ParameterRoles(self.likelihood, workspace, described)
        self.signal = FiducialSignal(described, self.likelihood.names)
        self._is_bare = not self.signal.states
        self._first_state = next(iter(self.signal.states or self.roles.strengths))
        self._quantities = dict(self._measured())

    def strength(self, title: str) -> ScaledQuantity:
        """Return a strength as a function of the parameters. With bins, its title names one."""
        return parameter_at(self.roles.strengths[title])

    def fraction(self, component: str, bin: str | None = None) -> ScaledQuantity:
        """Return a share of the fiducial signal, which holds the fixed components too."""
        return self.signal.fraction(component, bin)

    def coefficient(self, name: str, bin: str | None = None) -> ScaledQuantity:
        """Return a coefficient of the signal, in one generator-level bin or in all."""
        return self.signal.coefficient(name, bin)

    def cross_section(
        self, component: str | None, sqrt_s: float | None, bin: str | None = None
    ) -> ScaledQuantity:
        """Return a fiducial cross section in fb at an energy in GeV. None gives the total."""
        return self.signal.cross_section(component, sqrt_s, bin)

    def asimov(self) -> Array:
        """Return the bins and auxiliary measurements that the initial values predict."""
        return self.likelihood.expected(self.likelihood.initial)

    def statistical_error(self, quantity: Quantity, parameters: Array) -> float:
        """Compute a quantity's error with every constrained nuisance fixed."""
        covariance = self.likelihood.covariance(parameters, self.roles.unconstrained)
        return error_of(quantity, parameters, covariance)

    def result(
        self, data: Array, distributions: DistributionModel | None = None, title: str = "Fit"
    ) -> FitResult:
        """Fit the data and profile each quantity, or raise FitError.

        The `distributions` are predicted at the best fit, and `title` heads the progress bar.
        """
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
            with counting_steps(len(self._quantities) + _OTHER_STEPS, title) as begin:
                begin("the maximum")
                with _explained("the fit"):
                    best = likelihood.fit(data, start)
                try:
                    return self._result_around(best, data, distributions, begin)
                except DeeperMinimumError as deeper:
                    start = deeper.parameters
        raise FitError(f"the likelihood has many local maxima. {_CURE}")

    def _measured(self) -> Iterator[tuple[Measurand, ScaledQuantity]]:
        """Yield all that gets an interval."""
        signal = self.signal
        for title in self.roles.strengths:
            yield Measurand("strength", title), self.strength(title)
        for name, index in self.roles.normalisations.items():
            yield Measurand("normalisation", name), parameter_at(index)
        # The templates of coefficients are no states, and have no cross sections of their own.
        states = [] if signal.coefficients else signal.states
        for bin in (None, *signal.bins):
            for name in signal.coefficients:
                yield Measurand("coefficient", name, bin), self.coefficient(name, bin)
            for state in states:
                yield Measurand("fraction", state, bin), self.fraction(state, bin)
            for sqrt_s in signal.energies:
                for component in (*states, None):
                    measurand = Measurand("cross_section", component or TOTAL, bin, sqrt_s)
                    yield measurand, self.cross_section(component, sqrt_s, bin)

    def _result_around(
        self,
        best: FitPoint,
        data: Array,
        distributions: DistributionModel | None,
        begin: Callable[[str], None],
    ) -> FitResult:
        """Profile around a best fit, or raise DeeperMinimumError if a better one turns up."""
        parameters = best.parameters
        self._require_meaningful(parameters)
        finder = IntervalFinder(self.likelihood, self.roles, data, best)
        covariance = finder.covariance
        intervals = {}
        for measurand, quantity in self._quantities.items():
            begin(measurand.phrase)
            with _explained(f"the interval of {measurand.phrase}"):
                intervals[measurand] = finder.interval(quantity)

        begin("the significance")
        goodness_of_fit = self._goodness_of_fit(best)
        pulls = self.roles.pulls(parameters, covariance)
        notes = [*self._notes(parameters, data, goodness_of_fit), *_on_constraints(pulls)]
        significances = {
            bin: self._significance(finder, data, bin, notes) for bin in (None, *self.signal.bins)
        }
        begin("the scans")
        scans = self._scans(finder)
        begin("the sources of uncertainty")
        propagation = ErrorPropagation(self.likelihood, self.roles, parameters, covariance)
        return FitResult(
            strengths=_of_kind(intervals, "strength"),
            fractions=_of_kind(intervals, "fraction"),
            coefficients=_of_kind(intervals, "coefficient"),
            predicted_coefficients=self._predicted("coefficient", None, None),
            cross_sections=self._cross_sections(intervals, None),
            hypothesis=self._hypothesis(),
            normalisations=_of_kind(intervals, "normalisation"),
            significance=significances[None],
            bins={
                bin: self._in_bin(intervals, bin, significances[bin]) for bin in self.signal.bins
            },
            bin_covariances=self._bin_covariances(propagation),
            uncertainties=self._breakdowns(propagation, intervals),
            goodness_of_fit=goodness_of_fit,
            scan=scans,
            pulls=pulls,
            correlations=self.roles.correlations(covariance),
            postfit=yields_at(self.likelihood, parameters, covariance),
            distributions=distributions.at(parameters, covariance) if distributions else {},
            notes=notes,
        )

    def _cross_sections(
        self, intervals: Mapping[Measurand, FitInterval], bin: str | None
    ) -> list[CrossSections]:
        """Collect the cross sections at each energy, in one bin or in all."""
        return [
            CrossSections(
                sqrt_s=sqrt_s,
                fitted=_of_kind(intervals, "cross_section", bin, sqrt_s),
                predicted=self._predicted("cross_section", bin, sqrt_s),
            )
            for sqrt_s in self.signal.energies
        ]

    def _predicted(self, kind: str, bin: str | None, sqrt_s: float | None) -> dict[str, float]:
        quantities = _of_kind(self._quantities, kind, bin, sqrt_s)
        return {name: quantity.predicted for name, quantity in quantities.items()}

    def _in_bin(
        self, intervals: Mapping[Measurand, FitInterval], bin: str, significance: float | None
    ) -> BinResult:
        titles = {state: self._strength_title(state, bin) for state in self.signal.states}
        strengths = _of_kind(intervals, "strength")
        return BinResult(
            strengths={state: strengths[title] for state, title in titles.items()},
            fractions=_of_kind(intervals, "fraction", bin),
            predicted_fractions=self._predicted("fraction", bin, None),
            coefficients=_of_kind(intervals, "coefficient", bin),
            predicted_coefficients=self._predicted("coefficient", bin, None),
            cross_sections=self._cross_sections(intervals, bin),
            significance=significance,
        )

    def _of_first_state(self, bin: str | None) -> list[Measurand]:
        """List the first state's fraction, or the coefficients, and their cross sections."""
        if self._is_bare:
            return []
        if coefficients := self.signal.coefficients:
            totals = [Measurand("cross_section", TOTAL, bin, e) for e in self.signal.energies]
            return [*(Measurand("coefficient", name, bin) for name in coefficients), *totals]
        state = self._first_state
        cross_sections = [Measurand("cross_section", state, bin, e) for e in self.signal.energies]
        return [Measurand("fraction", state, bin), *cross_sections]

    def _first_strengths(self) -> dict[str | None, str]:
        """Give the title of the first state's strength in each bin, or under None without bins."""
        if not self.signal.bins:
            return {None: next(iter(self.roles.strengths))}
        return {bin: self._strength_title(self._first_state, bin) for bin in self.signal.bins}

    def _strength_title(self, state: str, bin: str) -> str:
        titles = {index: title for title, index in self.roles.strengths.items()}
        return titles[self.signal.strength_index(state, bin)]

    def _breakdowns(
        self, propagation: ErrorPropagation, intervals: Mapping[Measurand, FitInterval]
    ) -> list[Breakdown]:
        """Split the errors of the first state's quantities, as far as they have any."""
        measurands = [m for bin in (None, *self.signal.bins) for m in self._of_first_state(bin)]
        measurands += [Measurand("strength", title) for title in self._first_strengths().values()]
        return [
            propagation.breakdown(measurand, self._quantities[measurand])
            for measurand in measurands
            if intervals[measurand].error
        ]

    def _bin_covariances(self, propagation: ErrorPropagation) -> list[BinCovariance]:
        """Compute the covariances between the bins of the first state's quantities."""
        if not self.signal.bins:
            return []
        by_bin = [self._of_first_state(bin) for bin in self.signal.bins]
        return [
            propagation.between_bins(inclusive, [self._quantities[each] for each in in_bins])
            for inclusive, *in_bins in zip(self._of_first_state(None), *by_bin, strict=True)
        ]

    def _scans(self, finder: IntervalFinder) -> Scans:
        """Scan the first strength, and the first state's fraction in all bins together."""
        strength = finder.profile(self.strength(next(iter(self.roles.strengths)))).scan()
        if self._is_bare:
            return Scans(strength=strength, fraction=[])
        if coefficients := self.signal.coefficients:
            first = self.coefficient(next(iter(coefficients)), next(iter(self.signal.bins), None))
            return Scans(strength=strength, fraction=[], coefficient=finder.profile(first).scan())
        fraction = finder.profile(self.fraction(self._first_state)).scan()
        return Scans(strength=strength, fraction=fraction)

    def _bounded_coefficient(self) -> str | None:
        """Name the first coefficient that is to be tested against a bound, if there is one."""
        coefficients = self.signal.coefficients
        return next(
            (name for name in coefficients if coefficients[name]["bound"] is not None), None
        )

    def _hypothesis(self) -> str:
        name = self._bounded_coefficient()
        return str(self.signal.coefficients[name]["bound_text"]) if name else self._first_state

    def _significance(
        self, finder: IntervalFinder, data: Array, bin: str | None, notes: list[str]
    ) -> float | None:
        """Compute the hypothesis's significance in a bin or in all, or note why it has none."""
        titles = self._first_strengths()
        subject = titles.get(bin, self._first_state)
        coefficient = self._bounded_coefficient()
        if self.signal.coefficients and not coefficient:
            return None
        try:
            with _explained(f"the fit without {subject}"):
                if coefficient:
                    profile = finder.profile(self.coefficient(coefficient, bin))
                    return significance_below(
                        profile, self.signal.coefficients[coefficient]["bound"]
                    )
                if bin not in titles:
                    indices = [self.roles.strengths[title] for title in titles.values()]
                    return significance_of_any(self.likelihood, data, finder.best, indices)
                profile = finder.profile(self.strength(subject))
                index = self.roles.strengths[subject]
                return significance_of_one(self.likelihood, data, finder.best, index, profile)
        except NoSignificanceError as reason:
            if isinstance(reason, ZeroOutOfBoundsError) and not self._is_bare:
                raise FitError(
                    f"the strength of {subject} cannot go below {reason.lowest:.3g}, so its "
                    "significance is unknown. Its `bounds` must include 0."
                ) from None
            notes.append(f"{subject} has no significance, since {reason}.")
            return None

    def _goodness_of_fit(self, best: FitPoint) -> GoodnessOfFit:
        """Test the best fit against the saturated model."""
        # An auxiliary measurement and its parameter cancel, whether that is free or fixed.
        degrees = self.likelihood.bins - int(self.roles.unconstrained.sum())
        p_value = float(scipy.stats.chi2.sf(best.deviance, degrees)) if degrees > 0 else None
        return GoodnessOfFit(deviance=best.deviance, degrees_of_freedom=degrees, p_value=p_value)

    def _over_prediction(self, parameters: Array) -> Iterator[tuple[str, float]]:
        """Yield the fitted signal over its prediction in each bin, with words that name it."""
        bins: list[str | None] = [*self.signal.bins] or [None]
        for bin in bins:
            events = self.signal.events(None, bin)
            where = f" in {bin}" if bin else ""
            yield f"fitted signal{where}", events(parameters) / events.predicted

    def _require_meaningful(self, parameters: Array) -> None:
        """Raise FitError if a bound biases the best fit, or it leaves no signal to share out."""
        for subject, index in self.roles.out_of_range(parameters).items():
            raise FitError(
                f"{subject} stops at its bound {parameters[index]:g}, which would bias every "
                "result. Check the luminosity and the cross sections. If they are right, widen "
                f"the `bounds` of {self.likelihood.names[index]} in the workspace."
            )
        if not self.signal.has_free_fractions:
            return
        for subject, ratio in self._over_prediction(parameters):
            if ratio < _LEAST_SIGNAL:
                raise FitError(
                    f"the {subject} is only {ratio:.2g} times the prediction, so the fractions "
                    "would have no meaning. Check the data, the luminosity, and the cross sections "
                    "of the signal and the backgrounds."
                )

    def _notes(self, parameters: Array, data: Array, quality: GoodnessOfFit) -> list[str]:
        """Say what puts the results in doubt."""
        likelihood = self.likelihood
        expected = likelihood.expected(parameters)[: likelihood.bins]
        empty = data[: likelihood.bins] == 0
        notes = []
        if quality.p_value is not None and quality.p_value < _POOR_FIT:
            notes.append(
                "The model does not describe the data, so do not trust these results. Compare the "
                "two in the report, and check the signal, the backgrounds and the variations."
            )
        if empty.any():
            at_zero = empty & (expected < NO_EVENTS)
            notes.append(
                f"The data have no event in {empty.sum()} of {likelihood.bins} bins, and the "
                f"expectation is fitted to zero in {at_zero.sum()}. With so few events the "
                "asymptotic intervals, significance and p-value are approximate."
            )
        if fixed := self.signal.fixed:
            notes += [
                f"The {subject} is {ratio:.2g} times the prediction, but its fixed components "
                f"({', '.join(fixed)}) do not scale with it, which biases the results. Check the "
                "normalisation."
                for subject, ratio in self._over_prediction(parameters)
                if not 0.5 < ratio < 2
            ]
        notes += [
            f"The normalisation of {name} is fitted to {parameters[index]:.2g}, which is not "
            "physical. Give that background a control region, or an uncertainty."
            for name, index in self.roles.normalisations.items()
            if parameters[index] < 0
        ]
        stopped = np.array(likelihood.names)[likelihood.at_bound(parameters)].tolist()
        if stopped:
            notes.append(f"These parameters are fitted to a bound: {', '.join(stopped)}.")
        return notes


def _of_kind(
    by_measurand: Mapping[Measurand, Any],
    kind: str,
    bin: str | None = None,
    sqrt_s: float | None = None,
) -> dict[str, Any]:
    """Pick the entries of one kind, bin and energy, by their names."""
    return {
        measurand.name: entry
        for measurand, entry in by_measurand.items()
        if (measurand.kind, measurand.bin, measurand.sqrt_s) == (kind, bin, sqrt_s)
    }


@contextlib.contextmanager
def _explained(fit_name: str) -> Iterator[None]:
    """Say which fit failed to converge, and what may help."""
    try:
        yield
    except NotConvergedError as error:
        raise FitError(f"{fit_name} did not converge ({error}). {_CURE}") from None


def _on_constraints(pulls: Mapping[str, Pull]) -> Iterator[str]:
    """Point to the nuisances that the fit measures far better than they were known."""
    tight = [
        f"{name} to {pull.error:.2f}σ"
        for name, pull in pulls.items()
        if 0 < pull.error < _TIGHT_CONSTRAINT
    ]
    if tight:
        yield (
            f"The fit constrains {', '.join(tight)}. The errors hold only if one parameter "
            "describes such an effect in all bins."
        )
