"""The 68% profile-likelihood intervals of many quantities around one best fit."""

from collections.abc import Hashable
from typing import NamedTuple

from coffea_pol.core.arrays import Array
from coffea_pol.fit.likelihood import FitPoint, Likelihood, error_of
from coffea_pol.fit.profile import Profile
from coffea_pol.fit.quantities import ScaledQuantity
from coffea_pol.fit.results import FitInterval
from coffea_pol.fit.roles import ParameterRoles


class _Profiled(NamedTuple):
    """The first quantity of a form: its factor, its profile and its interval."""

    factor: float
    profile: Profile
    interval: FitInterval


class IntervalFinder:
    """Profiles each quantity once. Its multiples, such as a strength's cross section, follow.

    Attributes:
        best: The best fit.
        covariance: That of its parameters, from the Fisher information.
    """

    def __init__(
        self, likelihood: Likelihood, roles: ParameterRoles, data: Array, best: FitPoint
    ) -> None:
        self._likelihood = likelihood
        self._roles = roles
        self._data = data
        self.best = best
        self.covariance = likelihood.covariance(best.parameters)
        self._statistical = likelihood.covariance(best.parameters, roles.unconstrained)
        self._by_form: dict[Hashable, _Profiled] = {}

    def interval(self, quantity: ScaledQuantity) -> FitInterval:
        """Find a quantity's interval, or raise NotConvergedError or DeeperMinimumError."""
        profiled = self._profiled(quantity)
        return profiled.interval.times(quantity.factor / profiled.factor)

    def profile(self, quantity: ScaledQuantity) -> Profile:
        """Return a quantity's profile, with the points that its interval has left."""
        profiled = self._profiled(quantity)
        if profiled.factor == quantity.factor:
            return profiled.profile
        return self._new_profile(quantity)

    def _new_profile(self, quantity: ScaledQuantity) -> Profile:
        return Profile(self._likelihood, self._data, self.best, self.covariance, quantity)

    def _profiled(self, quantity: ScaledQuantity) -> _Profiled:
        """Profile a quantity, unless one of its form has been."""
        if quantity.form not in self._by_form:
            profile = self._new_profile(quantity)
            interval = FitInterval(
                value=profile.value,
                low=self._end(profile, -1),
                high=self._end(profile, 1),
                error=profile.error,
                statistical_error=error_of(quantity, self.best.parameters, self._statistical),
            )
            self._by_form[quantity.form] = _Profiled(quantity.factor, profile, interval)
        return self._by_form[quantity.form]

    def _end(self, profile: Profile, sigmas: float) -> float | None:
        """Find an interval's end. It is open, None, if a strength's bound would cut it short."""
        if not profile.error:
            return profile.value
        end = profile.end(sigmas)
        if end is None or self._roles.out_of_range(end.parameters):
            return None
        return float(end.value)
