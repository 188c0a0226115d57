"""The prediction for distributions that take no part in the fit, at any of its parameters."""

import collections
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyhf

from coffea_pol.core.arrays import Array
from coffea_pol.fit.description import Summary
from coffea_pol.fit.likelihood import Likelihood
from coffea_pol.fit.results import RegionYields

JsonObject = Mapping[str, Any]
_STEP = 1e-6
# As a share of a sample's events: sums of the same single-precision weights agree within this.
_ROUNDING = 1e-4
# An envelope is taken bin by bin, so its sum depends on the bins, by up to this share of its size.
_OF_ENVELOPE = 0.5


class DistributionModel:
    """The model of `distributions.json`, whose parameters are matched to the fit's by name.

    A nuisance that the fit's workspace has lost stays at zero, and a normfactor at one.
    """

    def __init__(self, stored: JsonObject, templates: Summary, likelihood: Likelihood) -> None:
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
        likelihood = self._likelihood
        config = likelihood.model.config
        widths = np.zeros(len(likelihood.names))
        for name in config.auxdata_order:
            widths[config.par_slice(name)] = config.param_set(name).width()
        return self.at(likelihood.initial, np.diag(likelihood.free * widths**2))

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


def unshared_edit(
    workspace: JsonObject, stored: JsonObject, templates: Summary, parameters: Collection[str]
) -> str | None:
    """Name an edit of the workspace that the distributions cannot follow, if there is one.

    They follow a change of the settings of its `parameters`, and the removal of a whole parameter.
    """
    regions = templates["regions"]
    controls = {name for name, region in regions.items() if region["control"]}
    channels = [channel for channel in workspace["channels"] if channel["name"] not in controls]
    if {channel["name"] for channel in channels} != regions.keys() - controls:
        return "its regions are not those of the templates"
    for channel in channels:
        written = regions[channel["name"]]["yields"]
        samples = {sample["name"]: sample["data"] for sample in channel["samples"]}
        for name in {**written, **samples}:
            yields = np.array(samples.get(name, [0]))
            if abs(yields.sum() - written.get(name, 0)) > _ROUNDING * np.abs(yields).sum():
                return f"the events of {name} in {channel['name']} have changed"

    # Each observable holds all the events, so any one of them has the effects on the yields.
    of_observable = next(iter(templates["distributions"].values()))["channels"]
    drawn = [each for each in stored["workspace"]["channels"] if each["name"] in of_observable]
    in_fit = _effects(channels)
    in_drawn = _effects(drawn)
    events = _events(channels)
    for sample, parameter in {**in_fit, **in_drawn}:
        fitted = in_fit[sample, parameter]
        shown = in_drawn[sample, parameter]
        allowed = _ROUNDING * events[sample]
        if fitted.shape_size and shown.shape_size:
            allowed += _OF_ENVELOPE * (fitted.shape_size + shown.shape_size)
        differs = np.abs(fitted.changes - shown.changes).max() > allowed
        is_one_sided = fitted.is_present != shown.is_present
        has_lone_shape = is_one_sided and fitted.shape_size + shown.shape_size > allowed
        if parameter in parameters and (differs or has_lone_shape):
            return f"the effect of {parameter} on {sample} has changed"
    return None


class _Effect:
    """What one parameter does to one sample, summed over channels.

    Attributes:
        is_present: Whether the sample has it at all.
        changes: Of the events, at +1σ and −1σ. A normfactor counts as doubling them.
        shape_size: The sum of the sizes of the bins' changes, where it is a shape.
    """

    def __init__(self) -> None:
        self.is_present = False
        self.changes = np.zeros(2)
        self.shape_size = 0.0

    def add(self, nominal: Array, modifier: JsonObject) -> None:
        """Add the effect of a modifier in one channel."""
        self.is_present = True
        data = modifier["data"]
        if modifier["type"] == "histosys":
            in_bins = np.array([data["hi_data"], data["lo_data"]]) - nominal
            self.changes += in_bins.sum(axis=1)
            self.shape_size += np.abs(in_bins).sum(axis=1).max()
        elif modifier["type"] == "normsys":
            self.changes += nominal.sum() * (np.array([data["hi"], data["lo"]]) - 1)
        else:
            self.changes += nominal.sum()


def _effects(channels: Iterable[JsonObject]) -> dict[tuple[str, str], _Effect]:
    """Sum the effects by sample and parameter, without those of the bins' MC errors."""
    effects: dict[tuple[str, str], _Effect] = collections.defaultdict(_Effect)
    for channel in channels:
        for sample in channel["samples"]:
            nominal = np.array(sample["data"])
            for modifier in sample["modifiers"]:
                if modifier["type"] not in ("staterror", "shapesys"):
                    effects[sample["name"], modifier["name"]].add(nominal, modifier)
    return effects


def _events(channels: Iterable[JsonObject]) -> dict[str, float]:
    """Sum the sizes of each sample's bins."""
    events: dict[str, float] = collections.defaultdict(float)
    for channel in channels:
        for sample in channel["samples"]:
            events[sample["name"]] += np.abs(sample["data"]).sum()
    return events
