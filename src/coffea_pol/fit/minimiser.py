"""Minimising a deviance of Poisson and Gaussian terms, where no Poisson mean may be negative.

This is sequential quadratic programming. The Gauss-Newton matrix is nearly the whole Hessian, so a
few steps suffice where a general minimiser needs hundreds. An empty bin adds twice its expectation
to the deviance, and the inequality that this is not negative to each step.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.quadratic import constrained_minimum
from coffea_pol.fit.slopes import Slopes
from coffea_pol.fit.whitening import GaussNewton, LearntCurvature, Whitening

_MOST_STEPS = 100
_MOST_HALVINGS = 20
# What is accepted where rounding hides any further descent. MINUIT's default is 2 × 10⁻⁴.
_ROUNDING_TOLERANCE = 1e-4
# The share of the promised descent that a step must deliver.
_SUFFICIENT_DESCENT = 0.1
# A bin with events keeps at least this share of its expectation in one step.
_LEAST_KEPT = 0.1
# An empty bin has no curvature. This share of an ordinary bin's keeps the Hessian invertible.
_EMPTY_CURVATURE = 1e-4
# An empty bin with less than this share of its typical expectation is likely to be stopped by zero.
_NEARLY_ZERO = 0.01
# A step that ends on a bound does so to this distance.
_ON_BOUND = 1e-9
# A search that comes this close in χ² to a known minimum, a tenth of an error, will end in it.
_SAME_MINIMUM = 0.01


class NotConvergedError(FitError):
    """The minimiser stopped short of a minimum."""


@dataclass(frozen=True)
class DevianceTerms:
    """The measurements that make up a deviance, and their model.

    `widths` are NaN for Poisson terms. `typical` are positive expectations of about the right size.
    `slopes` gives the derivatives of `expected`.
    """

    data: Array
    widths: Array
    typical: Array
    expected: Callable[[Array], Array]
    slopes: Callable[[Array], Slopes]


class Minimum(NamedTuple):
    """The parameters at which a search has ended, and the terms' expectations there."""

    parameters: Array
    expected: Array


class _Step(NamedTuple):
    """A change of the parameters, with the Lagrange multipliers of the terms' inequalities.

    A term without an inequality has the multiplier zero.
    """

    change: Array
    multipliers: Array


class Deviance:
    """−2 ln(L / L_saturated), as a function of the terms' expectations."""

    def __init__(self, data: Array, widths: Array) -> None:
        self._data = data
        self._widths = widths
        self.gaussian = ~np.isnan(widths)
        self.empty = ~self.gaussian & (data == 0)
        self.filled = ~self.gaussian & (data > 0)

    def __call__(self, expected: Array) -> float:
        """Sum the terms. The sum is infinite where the data are impossible."""
        if not np.isfinite(expected).all() or (expected[self.filled] <= 0).any():
            return math.inf
        residuals = expected - self._data
        pulls = residuals[self.gaussian] / self._widths[self.gaussian]
        counts = self._data[self.filled]
        excess = residuals[self.filled] / counts
        with np.errstate(divide="ignore"):
            poisson = counts @ (excess - np.log1p(excess)) + expected[self.empty].sum()
        return float(pulls @ pulls + 2 * poisson)

    def derivatives(self, expected: Array) -> tuple[Array, Array]:
        """Differentiate each term once and twice by its expectation."""
        first = 2 * (expected - self._data) / self._widths**2
        second = 2 / self._widths**2
        ratios = self._data[self.filled] / expected[self.filled]
        first[self.filled] = 2 * (1 - ratios)
        second[self.filled] = 2 * ratios / expected[self.filled]
        first[self.empty] = 2
        second[self.empty] = 0
        return first, second

    def deficit(self, expected: Array) -> float:
        """Sum how far the empty bins' expectations lie below zero."""
        return float(np.maximum(-expected[self.empty], 0).sum())


class _Limited(NamedTuple):
    """What has a lower limit in a step: each term, each parameter, and each one's negative."""

    slopes: Slopes

    def along(self, change: Array) -> Array:
        return np.concatenate([self.slopes.along(change), change, -change])

    def rows(self, wanted: Array) -> Array:
        size = self.slopes.layout.size
        terms = len(wanted) - 2 * size
        sides, parameters = np.nonzero(wanted[terms:].reshape(2, size))
        of_bounds = np.zeros((len(parameters), size))
        of_bounds[np.arange(len(parameters)), parameters] = 1 - 2 * sides
        return np.concatenate([self.slopes.rows(wanted[:terms]), of_bounds])


class _Approximation:
    """The deviance to second order around one point, with its inequalities to first order."""

    def __init__(
        self, terms: DevianceTerms, deviance: Deviance, bounds: Array, parameters: Array
    ) -> None:
        self.parameters = parameters
        self.expected = terms.expected(parameters)
        self.slopes = terms.slopes(parameters)
        if not self.slopes.is_finite():
            raise NotConvergedError("the model is not finite near the fitted parameters")
        self._first, self._second = deviance.derivatives(self.expected)
        self._second[deviance.empty] = 2 * _EMPTY_CURVATURE / terms.typical[deviance.empty]
        self.gradient = self.slopes.summed(self._first)
        self._least = np.where(deviance.filled, _LEAST_KEPT * self.expected, 0)
        self._least[deviance.gaussian] = -np.inf
        self._room = np.stack([bounds[:, 0] - parameters, parameters - bounds[:, 1]])
        self._pinned = self._pressed(self.gradient)
        near_zero = deviance.empty & (self.expected < _NEARLY_ZERO * terms.typical)
        self._likely = np.concatenate([near_zero, np.zeros(self._room.size, bool)])

    def _pressed(self, gradient: Array) -> Array:
        """Mark the parameters that lie on a bound, from which this gradient does not draw them."""
        on_lower, on_upper = self._room > -_ON_BOUND
        return (on_lower & (gradient >= 0)) | (on_upper & (gradient <= 0))

    def best_step(self, curvature: LearntCurvature) -> tuple[Whitening, _Step]:
        """Factorise the Gauss-Newton matrix with `curvature`, and find the best step.

        Hundreds of bins may each have a parameter on a bound, which would be slow as inequalities.
        So those are pinned, and let go if the step shows that they would leave.
        """
        while True:
            whitening = curvature.added_to(GaussNewton(self.slopes, self._second, self._pinned))
            step = self.step(whitening)
            if not self._pinned.any():
                return whitening, step
            leaving = self._pinned & ~self._pressed(self.slopes.summed(self.forces(step)))
            if not leaving.any():
                return whitening, step
            self._pinned &= ~leaving

    def distance(self, expected: Array) -> float:
        """Give the χ² between this point's expectations and others."""
        return float(self._second @ (expected - self.expected) ** 2 / 2)

    def step(self, whitening: Whitening, offsets: Array | None = None) -> _Step:
        """Find the best step, if the expectations are their linear forecast plus any `offsets`."""
        gradient = self.gradient
        term_limits = self._least - self.expected
        if offsets is not None:
            gradient = gradient + self.slopes.summed(self._second * offsets)
            term_limits -= offsets
        limits = np.concatenate([term_limits, *np.where(self._pinned, -np.inf, self._room)])
        forms = _Limited(self.slopes)
        change, multipliers = constrained_minimum(whitening, gradient, forms, limits, self._likely)
        return _Step(change, multipliers[: len(term_limits)])

    def forces(self, step: _Step) -> Array:
        """Forecast the Lagrangian's derivative by each expectation after the step."""
        return self._first + self._second * self.slopes.along(step.change) - step.multipliers


class _Search:
    """The descent from one starting point."""

    def __init__(self, terms: DevianceTerms, bounds: Array) -> None:
        self._terms = terms
        self._bounds = bounds
        self._deviance = Deviance(terms.data, terms.widths)
        self._penalty = 0.0

    def run(self, start: Array, tolerance: float, known: Minimum | None) -> Minimum:
        """Step from `start` until less than `tolerance` is to be gained, and return the end."""
        if math.isinf(self._deviance(self._terms.expected(start))):
            raise NotConvergedError("the data are impossible at the starting values")
        here = self._approximate(start)
        # What the Gauss-Newton matrix lacks: the model's own second derivatives, learnt on the way.
        curvature = LearntCurvature.none(len(start))
        for _ in range(_MOST_STEPS):
            whitening, step = here.best_step(curvature)
            promised = self._promised_descent(here, step)
            if promised < tolerance:
                return Minimum(here.parameters, here.expected)
            parameters = self._line_search(here, whitening, step, promised)
            if parameters is None:
                if promised < _ROUNDING_TOLERANCE:
                    return Minimum(here.parameters, here.expected)
                raise NotConvergedError("no step lowers −2 ln L")
            there = self._approximate(parameters)
            if known is not None and self._falls_into(known, there):
                return known
            forces = here.forces(step)
            gradient_change = there.slopes.summed(forces) - here.slopes.summed(forces)
            curvature = curvature.updated(parameters - here.parameters, gradient_change)
            here = there
        raise NotConvergedError(f"{_MOST_STEPS} steps did not reach a minimum")

    def _falls_into(self, known: Minimum, here: _Approximation) -> bool:
        """Say whether a point lies close to a known minimum, and above it."""
        is_close = here.distance(known.expected) < _SAME_MINIMUM
        return is_close and self._merit(here.expected) >= self._merit(known.expected)

    def _approximate(self, parameters: Array) -> _Approximation:
        return _Approximation(self._terms, self._deviance, self._bounds, parameters)

    def _promised_descent(self, here: _Approximation, step: _Step) -> float:
        """Give the merit's descent to first order, with a penalty that makes it positive."""
        # An empty bin gains 2 for each event below zero, so the penalty must be more than that too.
        needed = 2 * step.multipliers[self._deviance.empty].max(initial=2)
        self._penalty = max(needed, (self._penalty + needed) / 2)
        mended = self._penalty * self._deviance.deficit(here.expected)
        return float(mended - here.gradient @ step.change)

    def _merit(self, expected: Array) -> float:
        """Add a penalty for negative expectations to the deviance."""
        return self._deviance(expected) + self._penalty * self._deviance.deficit(expected)

    def _line_search(
        self, here: _Approximation, whitening: Whitening, step: _Step, promised: float
    ) -> Array | None:
        """Shorten the step until it lowers the merit enough. Return None if it never does."""
        merit = self._merit(here.expected)
        correction = np.zeros(len(step.change))

        def trial(length: float) -> Array:
            moved = here.parameters + length * step.change + length**2 * correction
            return np.clip(moved, *self._bounds.T)

        def descends(expected: Array, length: float) -> bool:
            return self._merit(expected) <= merit - _SUFFICIENT_DESCENT * length * promised

        expected = self._terms.expected(trial(1))
        if descends(expected, 1):
            return trial(1)
        # A straight step leaves a curved valley or wall, so the path is bent back towards it.
        offsets = expected - here.expected - here.slopes.along(step.change)
        if np.isfinite(offsets).all():
            with contextlib.suppress(np.linalg.LinAlgError):
                correction = here.step(whitening, offsets).change - step.change
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            if descends(self._terms.expected(trial(length)), length):
                return trial(length)
        return None


def minimise(
    terms: DevianceTerms,
    start: Array,
    bounds: Array,
    tolerance: float,
    known: Minimum | None = None,
) -> Minimum:
    """Find the parameters of least deviance within `bounds`, or raise NotConvergedError.

    A fixed parameter has equal bounds, and no slopes. The search ends when a step promises to lower
    the deviance by less than `tolerance`. If it comes close to a `known` minimum, that is returned.
    """
    try:
        return _Search(terms, bounds).run(start, tolerance, known)
    except np.linalg.LinAlgError as error:
        raise NotConvergedError(f"no step can be computed: {error}") from None
