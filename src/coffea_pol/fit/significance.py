"""The asymptotic significance with which one strength, or any of several, lies above zero.

A coefficient is tested against a bound in the same way.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import FitError
from coffea_pol.fit.likelihood import FitPoint, Likelihood
from coffea_pol.fit.profile import Profile

# Over this share of the way from the best fit to zero, the root of −2 Δ ln L is taken as linear.
_LINEAR_SHARE = 1e-4
# These give a weight of the χ̄² distribution to 0.003, and so a significance to about 0.005.
_DRAWS = 20_000


class NoSignificanceError(FitError):
    """The model has no hypothesis in which the strength vanishes. The message says why."""


class ZeroOutOfBoundsError(NoSignificanceError):
    """A strength cannot go below `lowest`, which is positive."""

    def __init__(self, lowest: float) -> None:
        super().__init__("its `bounds` do not include 0")
        self.lowest = lowest


def significance_of_one(
    likelihood: Likelihood, data: Array, best: FitPoint, index: int, strength: Profile
) -> float:
    """Compute the root of −2 Δ ln L where a strength is zero; zero for a best fit below that."""
    if not likelihood.free[index]:
        raise NoSignificanceError("its strength is fixed")
    if strength.value <= 1e-4 * strength.error:
        return 0.0
    _require_zero_within_bounds(likelihood, best, index)
    held = strength.at(0)
    covered = 1 - held.value / strength.value
    if abs(1 - covered) < _LINEAR_SHARE:
        return math.sqrt(held.rise) / covered
    # The hold is not rigid, and gives way where little else can fill the bins.
    without = _fit_without(likelihood, data, [index], held.parameters)
    return math.sqrt(max(without.deviance - best.deviance, 0))


def significance_below(profile: Profile, bound: float) -> float:
    """Compute the root of −2 Δ ln L with a quantity at a bound; zero for a best fit above it."""
    if not profile.error:
        raise NoSignificanceError("no parameter can change it")
    if profile.value >= bound - 1e-4 * profile.error:
        return 0.0
    held = profile.at(bound)
    # The hold is not rigid, and the root is linear over what is left of the way.
    return math.sqrt(held.rise) * (bound - profile.value) / (held.value - profile.value)


def significance_of_any(
    likelihood: Likelihood, data: Array, best: FitPoint, indices: Sequence[int]
) -> float:
    """Test the hypothesis that all these strengths vanish against that none is negative.

    The likelihood ratio then follows a χ̄² distribution, whose p-value is given in standard
    deviations. For one strength that is the usual root of −2 Δ ln L.
    """
    indices = list(indices)
    if not likelihood.free[indices].all():
        raise NoSignificanceError("its strength is fixed in one of the bins")
    for index in indices:
        _require_zero_within_bounds(likelihood, best, index)
    without = _fit_without(likelihood, data, indices, best.parameters)
    alternative = best
    if (best.parameters[indices] < 0).any():
        bounded = copy.copy(likelihood)
        bounded.bounds = likelihood.bounds.copy()
        bounded.bounds[indices, 0] = 0
        alternative = bounded.fit(data, without.parameters)
    rise = without.deviance - alternative.deviance
    if rise <= 0:
        return 0.0
    covariance = likelihood.covariance(without.parameters)[np.ix_(indices, indices)]
    return chi_bar_significance(rise, covariance)


def chi_bar_significance(rise: float, covariance: Array) -> float:
    """Convert −2 Δ ln L to standard deviations, for strengths that are bounded by zero.

    Its distribution is a mixture of χ² distributions. The weight of k degrees of freedom is the
    chance that k strengths come out positive where all are truly zero.
    """
    count = len(covariance)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    draws = np.random.default_rng(0).normal(size=(_DRAWS, count))
    positive = [np.count_nonzero(scipy.optimize.nnls(whitening, draw)[0]) for draw in draws]
    weights = np.bincount(positive, minlength=count + 1)[1:] / _DRAWS
    degrees = np.arange(1, count + 1)
    tails = scipy.stats.chi2.logsf(rise, degrees)
    # Where the tail underflows, it is twice the density.
    tails = np.where(
        np.isfinite(tails), tails, math.log(2) + scipy.stats.chi2.logpdf(rise, degrees)
    )
    log_p_value = scipy.special.logsumexp(tails, b=weights)
    return max(-float(scipy.special.ndtri_exp(log_p_value)), 0.0)


def _require_zero_within_bounds(likelihood: Likelihood, best: FitPoint, index: int) -> None:
    lowest = float(likelihood.bounds[index, 0])
    if lowest > 0.01 * abs(best.parameters[index]):
        raise ZeroOutOfBoundsError(lowest)


def _fit_without(likelihood: Likelihood, data: Array, indices: list[int], near: Array) -> FitPoint:
    """Fit with these strengths at zero, from `near` or else from the initial values."""
    for start in (near.copy(), likelihood.initial.copy()):
        start[indices] = 0
        if math.isfinite(likelihood.deviance(start, data)):
            return likelihood.with_fixed(indices).fit(data, start)
    raise NoSignificanceError("the other samples cannot fill every bin that has data")
