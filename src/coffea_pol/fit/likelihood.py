"""A pyhf model's likelihood, maximised with any function of the parameters held fixed."""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyhf

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.minimiser import Deviance, NotConvergedError, Terms, minimise

Quantity = Callable[[Array], float]
_STEP = 1e-6
# In −2 ln L. A best fit is placed to 10⁻⁴ errors, but of a profile only the height matters.
_BEST_FIT_TOLERANCE = 2e-8
_PROFILE_TOLERANCE = 2e-5
# Beyond this condition number, the rounding of the slopes shows in the errors.
_WORST_CONDITION = 1e6
# A nuisance is one-sided if its two sides share a shift of the bins, of this many σ or more.
_ONE_SIDED = 0.1


class Held(NamedTuple):
    """A Gaussian term that draws a quantity towards `target`.

    Wherever the quantity comes to rest, that point is exactly on its profile.
    """

    quantity: Quantity
    target: float
    width: float


class Point(NamedTuple):
    """`deviance` is −2 ln(L / L_saturated)."""

    parameters: Array
    deviance: float


class Likelihood:
    def __init__(self, workspace: Mapping[str, Any]) -> None:
        self.model = pyhf.Workspace(workspace).model()
        config = self.model.config
        self.names: list[str] = config.par_names
        self.initial = np.array(config.suggested_init(), float)
        self.bounds = np.array(config.suggested_bounds(), float)
        self.free = ~np.array(config.suggested_fixed())
        self.bins: int = config.nmaindata
        constraints = [config.param_set(name) for name in config.auxdata_order]
        # NaN marks a Poisson term.
        widths = [
            c.width() if c.pdf_type == "normal" else [np.nan] * c.n_parameters for c in constraints
        ]
        self.widths = np.concatenate([np.full(self.bins, np.nan), *widths])
        self._poisson = np.isnan(self.widths)
        self._require_sound_parameters()
        self._typical = self.expected(self.initial)
        self._require_positive_prediction()
        self._reach, self._groups = self._independent_groups()
        self._one_sided = self._one_sided_nuisances()

    def _require_sound_parameters(self) -> None:
        for name, value, (low, high) in zip(self.names, self.initial, self.bounds, strict=True):
            if not low <= value <= high:
                raise FitError(
                    f"{name} starts at {value:g}, outside its bounds {low:g} and {high:g}. "
                    "Change its `inits` or its `bounds`."
                )
        self.free &= self.bounds[:, 0] < self.bounds[:, 1]
        if (self.widths <= 0).any():
            raise FitError("a constraint's width is not positive. Correct its `sigmas`.")

    def _require_positive_prediction(self) -> None:
        for region, bins in self.model.config.channel_slices.items():
            for number, events in enumerate(self._typical[bins], 1):
                if not 0 < events < math.inf:
                    raise FitError(
                        f"bin {number} of {region} predicts {events:.4g} events, and must predict "
                        "more than none. Join it to a neighbour, or correct its samples."
                    )

    def expected(self, parameters: Array) -> Array:
        """The bins, and then the auxiliary measurements."""
        return np.asarray(self.model.expected_data(parameters))

    def with_auxiliary(self, counts: Array) -> Array:
        return np.concatenate([counts, self.model.config.auxdata])

    def _independent_groups(self) -> tuple[Array, list[Array]]:
        """Parameters that reach no common term, as the bins' MC errors do, are varied at once."""
        general = self.initial + 0.01
        base = self.expected(general)
        reach = np.array([self.expected(general + 0.01 * e) != base for e in np.eye(len(general))])
        groups: list[list[int]] = []
        for index in range(len(general)):
            apart = (g for g in groups if not (reach[g] & reach[index]).any())
            if (group := next(apart, None)) is None:
                groups.append(group := [])
            group.append(index)
        return reach.T, [np.array(group) for group in groups]

    def _one_sided_nuisances(self) -> list[int]:
        """List the nuisances that move the bins the same way at +1σ as at −1σ."""
        nominal = self._typical[: self.bins]
        found = []
        for index in np.flatnonzero(self.free & (self.initial == 0)).tolist():
            pull = np.zeros(len(self.initial))
            pull[index] = 1
            up = self.expected(self.initial + pull)[: self.bins] - nominal
            down = self.expected(self.initial - pull)[: self.bins] - nominal
            if (up * down / nominal).sum() > _ONE_SIDED**2:
                found.append(index)
        return found

    def slopes(self, parameters: Array) -> Array:
        """(terms, parameters): the derivatives of `expected`."""
        slopes, base = np.zeros(self._reach.shape), self.expected(parameters)
        for group in self._groups:
            moved = parameters.copy()
            moved[group] += _STEP
            slopes[:, group] = (
                self._reach[:, group] * ((self.expected(moved) - base) / _STEP)[:, None]
            )
        return slopes

    def covariance(self, parameters: Array, free: Array | None = None) -> Array:
        """Invert the Fisher information, or name the parameters that make it singular."""
        free = self.free if free is None else free
        # An empty bin's expectation may be fitted to zero, which is not infinite knowledge.
        floor = np.minimum(self._typical, 1) / 2
        variances = np.maximum(self.expected(parameters), floor)
        errors = self.widths.copy()
        errors[self._poisson] = np.sqrt(variances[self._poisson])
        weighted = self.slopes(parameters)[:, free] / errors[:, None]
        scales = np.linalg.norm(weighted, axis=0)
        scales[scales == 0] = 1
        # With fewer terms than parameters, an SVD would leave out the very directions sought.
        padding = np.zeros((max(len(scales) - len(weighted), 0), len(scales)))
        padded = np.vstack([weighted / scales, padding])
        _, sizes, directions = np.linalg.svd(padded, full_matrices=False)
        unmeasured = directions[sizes <= sizes[0] / _WORST_CONDITION]
        if len(unmeasured):
            involved = np.linalg.norm(unmeasured, axis=0) > 0.01
            raise self._degenerate(np.array(self.names)[free][involved].tolist())
        root = directions / scales / sizes[:, None]
        covariance = np.zeros((len(free), len(free)))
        covariance[np.ix_(free, free)] = root.T @ root
        return covariance

    def _degenerate(self, names: list[str]) -> FitError:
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

    def fit(self, data: Array, start: Array | None = None, held: Held | None = None) -> Point:
        """Maximise the likelihood where no bin is negative, or raise NotConvergedError."""
        best = self._local_fit(data, self.initial if start is None else start, held)
        # A one-sided nuisance may have a minimum at each sign, with a saddle between them.
        for index in self._one_sided:
            pull = best.parameters[index]
            mirrored = best.parameters.copy()
            mirrored[index] = -math.copysign(max(abs(pull), 0.5), pull)
            with contextlib.suppress(NotConvergedError):
                other = self._local_fit(data, np.clip(mirrored, *self.bounds.T), held)
                if other.deviance + _cost(held, other) < best.deviance + _cost(held, best):
                    best = other
        return best

    def _local_fit(self, data: Array, start: Array, held: Held | None) -> Point:
        """Descend from `start` to the nearest minimum of the deviance."""

        def whole(values: Array) -> Array:
            parameters = start.copy()
            parameters[self.free] = values
            return parameters

        def expected(values: Array) -> Array:
            parameters = whole(values)
            found = self.expected(parameters)
            return np.append(found, held.quantity(parameters)) if held else found

        def slopes(values: Array) -> Array:
            parameters = whole(values)
            found = self.slopes(parameters)
            if held:
                found = np.vstack([found, gradient(held.quantity, parameters)])
            return found[:, self.free]

        if held:
            terms = Terms(
                np.append(data, held.target),
                np.append(self.widths, held.width),
                np.append(self._typical, held.width),
                expected,
                slopes,
            )
        else:
            terms = Terms(data, self.widths, self._typical, expected, slopes)
        tolerance = _PROFILE_TOLERANCE if held else _BEST_FIT_TOLERANCE
        parameters = whole(minimise(terms, start[self.free], self.bounds[self.free], tolerance))
        return Point(parameters, max(self.deviance(parameters, data), 0))

    def at_bound(self, parameters: Array) -> Array:
        """Mark the free parameters that lie on one of their bounds."""
        distances = np.abs(parameters[:, None] - self.bounds).min(axis=1)
        return self.free & (distances < _STEP)


def _cost(held: Held | None, point: Point) -> float:
    """Give what a hold adds to the deviance at a point."""
    if held is None:
        return 0.0
    return ((held.quantity(point.parameters) - held.target) / held.width) ** 2


def gradient(quantity: Quantity, parameters: Array) -> Array:
    base = quantity(parameters)
    return (
        np.array([quantity(parameters + _STEP * e) - base for e in np.eye(len(parameters))]) / _STEP
    )


def error_of(quantity: Quantity, parameters: Array, covariance: Array) -> float:
    slopes = gradient(quantity, parameters)
    return math.sqrt(slopes @ covariance @ slopes)
