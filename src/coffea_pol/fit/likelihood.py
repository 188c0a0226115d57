"""A pyhf model's likelihood, maximised with any function of the parameters held fixed."""

import collections
import contextlib
import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyhf

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.expectation import Expectation
from coffea_pol.fit.minimiser import Deviance, DevianceTerms, NotConvergedError, minimise
from coffea_pol.fit.schema import check_schema
from coffea_pol.fit.slopes import SlopeLayout, Slopes
from coffea_pol.fit.whitening import GaussNewton

# A function of the parameters, such as a strength or a fraction.
Quantity = Callable[[Array], float]
_STEP = 1e-6
# A range of parameters on which a quantity depends is searched in so many parts.
_PARTS = 6
# In −2 ln L. A best fit is placed to 10⁻⁴ errors, but of a profile only the height matters.
_BEST_FIT_TOLERANCE = 2e-8
_PROFILE_TOLERANCE = 2e-5
# A fit from another start that gains this much has found another minimum, and not rounding.
_NEW_MINIMUM = 1e-3
# Parameters are degenerate if fitting them together multiplies their variances by this in all.
_WORST_INFLATION = 1e11
# Those with this share of the largest such factor are named.
_NAMED_INFLATION = 1e-4
# A nuisance is one-sided if its two sides share a shift of the bins, of this many σ or more.
_ONE_SIDED = 0.1


class Hold(NamedTuple):
    """A Gaussian term that draws a quantity towards `target`.

    Wherever the quantity comes to rest, that point is exactly on its profile.
    """

    quantity: Quantity
    target: float
    width: float


class FitPoint(NamedTuple):
    """Fitted parameters, with their deviance: −2 ln(L / L_saturated)."""

    parameters: Array
    deviance: float


class Likelihood:
    """The likelihood of a workspace's first measurement.

    Its terms are the bins of all regions, followed by the auxiliary measurements.

    Attributes:
        model: The pyhf model.
        names: The parameters' names, in the order of the next three arrays.
        initial: Their initial values.
        bounds: Their lower and upper bounds, as (parameters, 2).
        free: Whether each is fitted.
        bins: The number of terms that are bins.
        widths: Each term's Gaussian width, or NaN for a Poisson term.
    """

    def __init__(self, workspace: Mapping[str, Any]) -> None:
        check_schema(workspace)
        settings = workspace["measurements"][0]["config"]
        specification = {"channels": workspace["channels"], "parameters": settings["parameters"]}
        self.model = pyhf.Model(specification, poi_name=settings["poi"], validate=False)
        config = self.model.config
        self.names: list[str] = config.par_names
        self.initial = np.array(config.suggested_init(), float)
        self.bounds = np.array(config.suggested_bounds(), float)
        self.free = ~np.array(config.suggested_fixed())
        self.bins: int = config.nmaindata
        self.widths = _term_widths(config)
        self._poisson = np.isnan(self.widths)
        self._require_sound_parameters()
        self.free &= self.bounds[:, 0] < self.bounds[:, 1]
        self._expectation = Expectation(self.model)
        self._layout = SlopeLayout(self._expectation.pattern)
        self._typical = self.expected(self.initial)
        self._require_positive_prediction()
        self._one_sided = self._one_sided_nuisances()

    def _require_sound_parameters(self) -> None:
        """Raise FitError for an initial value outside its bounds, or a width of zero."""
        for name, value, (low, high) in zip(self.names, self.initial, self.bounds, strict=True):
            if not low <= value <= high:
                raise FitError(
                    f"{name} starts at {value:g}, outside its bounds {low:g} and {high:g}. "
                    "Change its `inits` or its `bounds`."
                )
        if (self.widths <= 0).any():
            raise FitError("a constraint's width is not positive. Correct its `sigmas`.")

    def _require_positive_prediction(self) -> None:
        """Raise FitError for a bin in which the initial values predict no events."""
        for region, bins in self.model.config.channel_slices.items():
            for number, events in enumerate(self._typical[bins], 1):
                if not 0 < events < math.inf:
                    raise FitError(
                        f"bin {number} of {region} predicts {events:.4g} events, and must predict "
                        "more than none. Join it to a neighbour, or correct its samples."
                    )

    def expected(self, parameters: Array) -> Array:
        """Compute the expectations of the bins, and then of the auxiliary measurements."""
        return self._expectation.at(parameters)

    def with_auxiliary(self, counts: Array) -> Array:
        """Append the workspace's auxiliary measurements to the counts of the bins."""
        return np.concatenate([counts, self.model.config.auxdata])

    def with_fixed(self, index: int | Sequence[int] | Array) -> Self:
        """Return a copy whose fits leave one more parameter, or several, at the starting value."""
        fixed = copy.copy(self)
        fixed.free = self.free.copy()
        fixed.free[np.atleast_1d(index).tolist()] = False
        fixed._one_sided = [other for other in self._one_sided if fixed.free[other]]
        return fixed

    def _one_sided_nuisances(self) -> list[int]:
        """List the nuisances that move the bins the same way at +1σ as at −1σ."""
        nominal = self._typical[: self.bins]
        one_sided = []
        for index in np.flatnonzero(self.free & (self.initial == 0)).tolist():
            pull = np.zeros(len(self.initial))
            pull[index] = 1
            up = self.expected(self.initial + pull)[: self.bins] - nominal
            down = self.expected(self.initial - pull)[: self.bins] - nominal
            if (up * down / nominal).sum() > _ONE_SIDED**2:
                one_sided.append(index)
        return one_sided

    def slopes(self, parameters: Array) -> Array:
        """Differentiate `expected` by the parameters, as (terms, parameters)."""
        slopes = self._slopes(parameters, np.ones(len(self.free), bool), self._layout)
        return slopes.rows(np.ones(len(self.widths), bool))

    def _slopes(self, parameters: Array, free: Array, layout: SlopeLayout) -> Slopes:
        """Differentiate `expected` by the `free` parameters. The others get the slope zero."""
        return layout.filled(*self._expectation.derivatives(parameters), free)

    def covariance(self, parameters: Array, free: Array | None = None) -> Array:
        """Invert the Fisher information, or name the parameters that make it singular."""
        free = self.free if free is None else free
        # An empty bin's expectation may be fitted to zero, which is not infinite knowledge.
        floor = np.minimum(self._typical, 1) / 2
        variances = np.maximum(self.expected(parameters), floor)
        weights = 1 / np.where(self._poisson, variances, self.widths**2)
        information = GaussNewton(self._slopes(parameters, free, self._layout), weights)
        covariance = information.inverse(free)
        inflation = np.diag(covariance) * information.diagonal
        if inflation.sum() > _WORST_INFLATION:
            involved = inflation > _NAMED_INFLATION * inflation.max()
            raise self._degenerate(np.array(self.names)[involved].tolist())
        return covariance

    def _degenerate(self, names: list[str]) -> FitError:
        """Make the error for parameters that the bins cannot measure."""
        listed = ", ".join(names[:6]) + (", …" if len(names) > 6 else "")
        if len(names) == 1:
            return FitError(
                f"no bin depends on {listed}, so it cannot be measured. Give its template events, "
                "join its state to another in `states`, or fix it in the workspace."
            )
        if len(names) > self.bins:
            cause = f"{len(names)} free parameters ({listed}) need as many bins, not {self.bins}"
        else:
            cause = f"a change in one of {listed} can be undone by the others"
        return FitError(
            f"these bins cannot tell the states apart: {cause}. It takes more bins, and so more "
            "events, another observable, fewer `states`, or a strength fixed in the workspace."
        )

    def deviance(self, parameters: Array, data: Array) -> float:
        """Compute −2 ln(L / L_saturated), which is infinite where the data are impossible."""
        return Deviance(data, self.widths)(self.expected(parameters))

    def fit(self, data: Array, start: Array | None = None, hold: Hold | None = None) -> FitPoint:
        """Maximise the likelihood where no bin is negative, or raise NotConvergedError."""
        if start is None:
            start = self.initial
        if not self.free.any():
            return FitPoint(start, self.deviance(start, data))
        terms = self._terms(data, hold)
        cost = Deviance(terms.data, terms.widths)
        bounds = np.where(self.free[:, None], self.bounds, start[:, None])
        tolerance = _PROFILE_TOLERANCE if hold else _BEST_FIT_TOLERANCE
        best = minimise(terms, np.array(start, float), bounds, tolerance)
        # A one-sided nuisance may have a minimum at each sign, with a saddle between them.
        untried = collections.deque(self._one_sided)
        while untried:
            index = untried.popleft()
            pull = best.parameters[index]
            mirrored = best.parameters.copy()
            mirrored[index] = -math.copysign(max(abs(pull), 0.5), pull)
            # Only a best fit has to tell apart two minima that are very close.
            known = best if hold else None
            with contextlib.suppress(NotConvergedError):
                other = minimise(terms, np.clip(mirrored, *bounds.T), bounds, tolerance, known)
                gain = cost(best.expected) - cost(other.expected)
                if gain > 0:
                    best = other
                if gain > _NEW_MINIMUM:
                    # With this one on its other side, the rest may prefer theirs too.
                    untried = collections.deque(rest for rest in self._one_sided if rest != index)
        deviance = Deviance(data, self.widths)(best.expected[: len(data)])
        return FitPoint(best.parameters, max(deviance, 0))

    def _terms(self, data: Array, hold: Hold | None) -> DevianceTerms:
        """Describe the deviance to the minimiser. A hold is one more term."""

        def expected(parameters: Array) -> Array:
            expectations = self.expected(parameters)
            if hold:
                expectations = np.append(expectations, hold.quantity(parameters))
            return expectations

        def slopes(parameters: Array) -> Slopes:
            if not hold:
                return self._slopes(parameters, self.free, self._layout)
            of_hold = np.where(self.free, gradient(hold.quantity, parameters), 0)
            layout = self._layout.sharing(np.flatnonzero(of_hold))
            return self._slopes(parameters, self.free, layout).with_row(of_hold)

        return DevianceTerms(
            data=np.append(data, hold.target) if hold else data,
            widths=np.append(self.widths, hold.width) if hold else self.widths,
            typical=np.append(self._typical, hold.width) if hold else self._typical,
            expected=expected,
            slopes=slopes,
        )

    def at_bound(self, parameters: Array) -> Array:
        """Mark the free parameters that lie on one of their bounds."""
        distances = np.abs(parameters[:, None] - self.bounds).min(axis=1)
        return self.free & (distances < _STEP)


def _term_widths(config: Any) -> Array:
    """List the Gaussian width of each term of a pyhf model. NaN marks a Poisson term."""
    widths = [np.full(config.nmaindata, np.nan)]
    for name in config.auxdata_order:
        constraint = config.param_set(name)
        if constraint.pdf_type == "normal":
            widths.append(constraint.width())
        else:
            widths.append(np.full(constraint.n_parameters, np.nan))
    return np.concatenate(widths)


def gradient(quantity: Quantity, parameters: Array) -> Array:
    """Differentiate a quantity by each parameter.

    Most quantities depend on few parameters, so whole ranges of them are ruled out at once.
    """
    base = quantity(parameters)
    shifts = _uneven_shifts(len(parameters))
    slopes = np.zeros(len(parameters))
    ranges = [(0, len(parameters))]
    while ranges:
        first, end = ranges.pop()
        length = math.ceil((end - first) / _PARTS)
        for low in range(first, end, length):
            high = min(low + length, end)
            moved = np.array(parameters, float)
            moved[low:high] += shifts[low:high]
            change = quantity(moved) - base
            if high - low == 1:
                slopes[low] = change / shifts[low]
            elif change != 0:
                ranges.append((low, high))
    return slopes


@functools.cache
def _uneven_shifts(size: int) -> Array:
    """Give each parameter a step of its own, so that the effects of several do not cancel."""
    return _STEP * np.random.default_rng(0).uniform(0.5, 1, size)


def error_of(quantity: Quantity, parameters: Array, covariance: Array) -> float:
    """Propagate the parameters' covariance to a quantity."""
    slopes = gradient(quantity, parameters)
    used = np.flatnonzero(slopes)
    return math.sqrt(slopes[used] @ covariance[np.ix_(used, used)] @ slopes[used])
