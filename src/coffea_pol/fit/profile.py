"""The profile likelihood of one quantity, and the ends of its intervals."""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import scipy.optimize

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.likelihood import FitPoint, Hold, Likelihood, Quantity, error_of, gradient
from coffea_pol.fit.minimiser import NotConvergedError

# An interval ends where the root of −2 Δ ln L is within this of its level.
_END_TOLERANCE = 1e-3
# A profile that is still below its level so many errors away has flattened out.
_FARTHEST = 100
_MOST_TRIALS = 30
# A fit that ends this far below the best fit has found another minimum, and not rounding.
_DEEPER = 1e-3
# The widths of a hold, in errors. A loose one converges even if its target is out of reach.
_LOOSE_HOLD = 0.1
_TIGHT_HOLD = 0.003
# A scan's steps to each side, in errors, each with the −2 Δ ln L beyond which it is the last.
# The long steps are for a profile that has not reached two standard deviations by then.
_SCAN_STEPS = {0.5: 9, 1: 9, 1.5: 9, 2: 9, 2.5: 9, 3: 4, 6: 4, 12: 4, 24: 4}


class ProfilePoint(NamedTuple):
    """A fit with the quantity held, whose `rise` is −2 Δ ln L.

    `value` is short of its target if a bound intervened.
    """

    value: float
    rise: float
    parameters: Array


class DeeperMinimumError(FitError):
    """A profile has passed through `parameters` that are more likely than its best fit."""

    def __init__(self, parameters: Array) -> None:
        super().__init__("the best fit is only a local maximum of the likelihood")
        self.parameters = parameters


class Profile:
    """The deviance as a function of one quantity, minimised over all else.

    Attributes:
        quantity: The function of the parameters that is profiled.
        value: Its value at the best fit.
        error: Its error there from the Fisher information, which is zero for a constant.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        data: Array,
        best: FitPoint,
        covariance: Array,
        quantity: Quantity,
    ) -> None:
        self._likelihood = likelihood
        self._data = data
        self._best = best
        self.quantity = quantity
        self.value = float(quantity(best.parameters))
        self.error = error_of(quantity, best.parameters, covariance)
        self._covariances = covariance @ gradient(quantity, best.parameters)
        # `error` is never much below that of the predicted events, however few the data have.
        bins = slice(likelihood.bins)
        share = data[bins].sum() / likelihood.expected(likelihood.initial)[bins].sum()
        self._stride = self.error * math.sqrt(min(share, 1))
        self._points = {self.value: ProfilePoint(self.value, 0.0, best.parameters)}

    def at(self, target: float) -> ProfilePoint:
        """Fit with the quantity held at `target`, or raise NotConvergedError."""
        return self._point(target, _TIGHT_HOLD)

    def _near(self, target: float) -> ProfilePoint:
        """Find a point of the profile near `target`, and remember it."""
        if target not in self._points:
            self._points[target] = self._point(target, _LOOSE_HOLD)
        return self._points[target]

    def _point(self, target: float, looseness: float) -> ProfilePoint:
        """Fit with a hold on the quantity, whose width in errors is `looseness`."""
        width = looseness * self._stride
        # Aim beyond the target by as much as a parabolic profile would pull back.
        aim = target + (target - self.value) * (width / self.error) ** 2
        hold = Hold(quantity=self.quantity, target=aim, width=width)
        known = sorted(self._points, key=lambda other: abs(other - target))
        try:
            fitted = self._likelihood.fit(self._data, self._forecast(known, target), hold)
        except NotConvergedError:
            fitted = self._likelihood.fit(self._data, self._points[known[0]].parameters, hold)
        rise = fitted.deviance - self._best.deviance
        if rise < -_DEEPER:
            raise DeeperMinimumError(fitted.parameters)
        value = float(self.quantity(fitted.parameters))
        return ProfilePoint(value, max(rise, 0), fitted.parameters)

    def _forecast(self, known: list[float], target: float) -> Array:
        """Guess the parameters at `target`, on a curve through those of up to three known targets.

        `known` has the nearest first. Targets close to each other would magnify their rounding.
        """
        least_gap = max(abs(target - known[0]) / 3, 0.01 * self._stride)
        nodes: list[float] = []
        for other in known:
            if len(nodes) < 3 and all(abs(other - node) > least_gap for node in nodes):
                nodes.append(other)
        parameters = self._points[nodes[0]].parameters
        if len(nodes) == 1:
            parameters = parameters + (target - nodes[0]) * self._covariances / self.error**2
        for node in nodes[1:]:
            # Lagrange's form, in differences, which leave the fixed parameters exactly as they are.
            weight = math.prod((target - rest) / (node - rest) for rest in nodes if rest != node)
            difference = self._points[node].parameters - self._points[nodes[0]].parameters
            parameters = parameters + weight * difference
        return np.clip(parameters, *self._likelihood.bounds.T)

    def end(self, sigmas: float) -> ProfilePoint | None:
        """Find where −2 Δ ln L is `sigmas` squared, on the side of its sign.

        None means that fits have shown the profile to stay below that level, up to a bound or
        without end. If they fail, NotConvergedError is raised.
        """
        inner = self.value
        target = self.value + sigmas * self._stride
        for _ in range(_MOST_TRIALS):
            try:
                point = self._near(target)
            except NotConvergedError:
                target = (inner + target) / 2
                continue
            if _excess(point, sigmas) >= 0:
                return self._crossing(inner, target, sigmas)
            advance = (point.value - self._near(inner).value) / (target - inner)
            if advance < 1e-3 or abs(point.value - self.value) > _FARTHEST * self.error:
                return None
            inner = target
            # A little beyond where a parabola would reach the level, so as to enclose the end.
            growth = 1.02 * abs(sigmas) / max(math.sqrt(point.rise), abs(sigmas) / 3)
            target = self.value + growth * (target - self.value)
        raise NotConvergedError("the fits along the profile fail")

    def _crossing(self, inner: float, outer: float, sigmas: float) -> ProfilePoint:
        """Find the end between two targets that enclose it."""
        target = scipy.optimize.brentq(
            lambda trial: _excess(self._near(trial), sigmas),
            inner,
            outer,
            xtol=1e-9 * self.error,
            maxiter=_MOST_TRIALS,
            disp=False,
        )
        point = self._near(target)
        if _excess(point, sigmas):
            raise NotConvergedError("the profile jumps between two minima")
        # The root of the rise is linear over what is left of the way.
        distance = (point.value - self.value) * abs(sigmas) / math.sqrt(point.rise)
        return ProfilePoint(self.value + distance, sigmas**2, point.parameters)

    def scan(self) -> list[tuple[float, float]]:
        """List values with their −2 Δ ln L. A side ends early where a fit fails."""
        if not self.error:
            return []
        points = [self._near(self.value)]
        for side in (-1, 1):
            with contextlib.suppress(NotConvergedError):
                for step, enough in _SCAN_STEPS.items():
                    points.append(self._near(self.value + side * step * self._stride))
                    if points[-1].rise > enough:
                        break
        return sorted((point.value, point.rise) for point in points)


def _excess(point: ProfilePoint, sigmas: float) -> float:
    """Give the standard deviations by which a point is beyond the end; zero if close enough."""
    excess = math.sqrt(point.rise) - abs(sigmas)
    return excess if abs(excess) > _END_TOLERANCE else 0.0
