"""The prediction for distributions that take no part in the fit, at any of its parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyhf

from coffea_pol.core.arrays import Array
from coffea_pol.fit.description import Summary
from coffea_pol.fit.likelihood import Likelihood
from coffea_pol.fit.results import RegionYields
from coffea_pol.fit.yields import prefit_covariance

_STEP = 1e-6


class DistributionModel:
    """The model of `distributions.json`, whose parameters are matched to the fit's by name.

    A nuisance that the fit's workspace has lost stays at zero, and a normfactor at one.
    """

    def __init__(
        self, stored: Mapping[str, Any], templates: Summary, likelihood: Likelihood
    ) -> None:
        self._likelihood = likelihood
        spec = {"channels": stored["workspace"]["channels"]}
        self._model = pyhf.Model(spec, poi_name=None, validate=False)
        config = self._model.config
        self._initial = np.array(config.suggested_init(), float)
        in_fit = {name: index for index, name in enumerate(likelihood.names)}
        self._own = [index for index, name in enumerate(config.par_names) if name in in_fit]
        self._of_fit = [in_fit[config.par_names[index]] for index in self._own]
        # For each observable, the places of its bins, as (eras, bins).
        self._places = {}
        self._variances = {}
        places = np.arange(config.nmaindata)
        for name, distribution in templates["distributions"].items():
            channels = distribution["channels"]
            self._places[name] = np.array([places[config.channel_slices[c]] for c in channels])
            self._variances[name] = np.sum([stored["variances"][c] for c in channels], axis=0)

    def prefit(self) -> dict[str, RegionYields]:
        """Predict at the initial values, with the errors of the nuisances' constraints."""
        return self.at(self._likelihood.initial, prefit_covariance(self._likelihood))

    def at(self, parameters: Array, covariance: Array) -> dict[str, RegionYields]:
        """Predict each observable in all eras together. Its errors include the MC variance."""
        own = self._initial.copy()
        own[self._own] = parameters[self._of_fit]
        by_sample = self._by_sample(own)
        total = by_sample.sum(axis=0)
        shifts = _STEP * np.eye(len(own))[self._own]
        shifted = [self._by_sample(own + shift).sum(axis=0) for shift in shifts]
        slopes = (np.reshape(shifted, (len(shifts), len(total))) - total) / _STEP
        shared = covariance[np.ix_(self._of_fit, self._of_fit)]
        predicted = {}
        for name, places in self._places.items():
            of_sum = slopes[:, places].sum(axis=1)
            variances = ((shared @ of_sum) * of_sum).sum(axis=0) + self._variances[name]
            yields = by_sample[:, places].sum(axis=1).tolist()
            samples = dict(zip(self._model.config.samples, yields, strict=True))
            predicted[name] = RegionYields(samples=samples, errors=np.sqrt(variances).tolist())
        return predicted

    def _by_sample(self, own: Array) -> Array:
        return np.asarray(self._model.main_model.expected_data(own, return_by_sample=True))
