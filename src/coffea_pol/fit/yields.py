"""A model's prediction in each bin, with its error."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.likelihood import Likelihood
from coffea_pol.fit.results import RegionYields


def yields_at(
    likelihood: Likelihood, parameters: Array, covariance: Array
) -> dict[str, RegionYields]:
    """Compute each region's prediction, and propagate the parameters' covariance to its sum."""
    model = likelihood.model
    by_sample = np.asarray(model.main_model.expected_data(parameters, return_by_sample=True))
    slopes = likelihood.slopes(parameters)[: likelihood.bins]
    errors = np.sqrt(np.einsum("bp,pq,bq->b", slopes, covariance, slopes, optimize=True))
    regions = {}
    for region, bins in model.config.channel_slices.items():
        samples = dict(zip(model.config.samples, by_sample[:, bins].tolist(), strict=True))
        regions[region] = RegionYields(samples=samples, errors=errors[bins].tolist())
    return regions


def prefit_covariance(likelihood: Likelihood) -> Array:
    """Make the covariance that the constraints alone give the free parameters."""
    config = likelihood.model.config
    widths = np.zeros(config.npars)
    for name in config.auxdata_order:
        widths[config.par_slice(name)] = config.param_set(name).width()
    return np.diag(likelihood.free * widths**2)


def prefit_yields(likelihood: Likelihood) -> dict[str, RegionYields]:
    """Compute the prediction at the initial values, with the errors of the constraints."""
    return yields_at(likelihood, likelihood.initial, prefit_covariance(likelihood))
