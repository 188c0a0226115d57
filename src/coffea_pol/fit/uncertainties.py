"""Where an error comes from: its parts by source, and the impact of each nuisance.

The parts are those of Pinto et al., arXiv:2307.04007. To first order a fitted quantity is a linear
function of the independent measurements, which are the bins and the auxiliary measurements. Its
variance is therefore the sum of the squared shifts that each of them causes by one standard
deviation, and any grouping of these adds up to the total.
"""

import collections
import math
from collections.abc import Sequence

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.likelihood import Likelihood, Quantity, gradient
from coffea_pol.fit.results import BinCovariance, Breakdown, Impact, Measurand
from coffea_pol.fit.roles import ParameterRoles, correlation_matrix


class ErrorPropagation:
    """The response of any quantity to the measurements and the nuisances, around a best fit."""

    def __init__(
        self, likelihood: Likelihood, roles: ParameterRoles, parameters: Array, covariance: Array
    ) -> None:
        self._roles = roles
        self._parameters = parameters
        self._covariance = covariance
        auxiliary = slice(likelihood.bins, None)
        widths = likelihood.widths[auxiliary].copy()
        is_poisson = np.isnan(widths)
        widths[is_poisson] = np.sqrt(likelihood.expected(parameters)[auxiliary][is_poisson])
        self._weighted_slopes = likelihood.slopes(parameters)[auxiliary] / widths[:, None]

    def breakdown(self, measurand: Measurand, quantity: Quantity) -> Breakdown:
        """Split a quantity's error by source, and rank the impacts on it."""
        slopes = gradient(quantity, self._parameters)
        with_parameters = self._covariance @ slopes
        variance = float(slopes @ with_parameters)
        shifts = self._weighted_slopes @ with_parameters
        variances: dict[str, float] = collections.defaultdict(float)
        for source, shift in zip(self._roles.sources, shifts, strict=True):
            variances[source] += float(shift) ** 2
        systematic = sum(variances.values())
        ranked = sorted(variances.items(), key=lambda source: -source[1])
        return Breakdown(
            measurand=measurand,
            value=float(quantity(self._parameters)),
            total=math.sqrt(variance),
            # The bins are the only other measurements.
            statistical=math.sqrt(max(variance - systematic, 0)),
            systematic=math.sqrt(systematic),
            sources={source: math.sqrt(part) for source, part in ranked},
            impacts=self._impacts(with_parameters),
        )

    def _impacts(self, with_parameters: Array) -> list[Impact]:
        """Rank the nuisances and normalisations, given a quantity's covariance with each."""
        roles = self._roles
        pulls = roles.pulls(self._parameters, self._covariance)
        errors = np.sqrt(np.diag(self._covariance))
        impacts = []
        for name, index in roles.nuisances.items():
            pull = pulls[name]
            postfit = float(with_parameters[index] / errors[index])
            impacts.append(Impact(name, pull.value, pull.error, postfit, postfit / pull.error))
        for name, index in roles.normalisations.items():
            if error := float(errors[index]):
                postfit = float(with_parameters[index] / error)
                impacts.append(Impact(name, float(self._parameters[index]), error, postfit, None))
        return sorted(impacts, key=lambda impact: -abs(impact.postfit))

    def between_bins(self, measurand: Measurand, quantities: Sequence[Quantity]) -> BinCovariance:
        """Propagate the parameters' covariance to one quantity in each generator-level bin."""
        slopes = np.array([gradient(quantity, self._parameters) for quantity in quantities])
        covariance = slopes @ self._covariance @ slopes.T
        correlation = correlation_matrix(covariance)
        return BinCovariance(measurand, covariance.tolist(), correlation.tolist())
