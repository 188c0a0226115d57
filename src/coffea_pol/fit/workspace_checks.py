"""Checks of a workspace that a user may have edited, beyond those of pyhf's schema."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.fit.variation_checks import NominalYields

JsonObject = Mapping[str, Any]
_SIDES = {"up": "hi", "down": "lo"}


def check_workspace(
    workspace: JsonObject, signal: Collection[str], signed: Collection[str]
) -> None:
    """Raise ConfigError for numbers that no fit can use, in a workspace that passed the schema.

    `signal` names the signal's samples, and `signed` those whose sum may have either sign.
    """
    channels = workspace["channels"]
    bins_by_region = {channel["name"]: len(channel["samples"][0]["data"]) for channel in channels}
    if len(bins_by_region) < len(channels):
        raise ConfigError("two channels have the same name. Rename one.")
    for channel in channels:
        _check_channel(channel, bins_by_region[channel["name"]])
    for parameter in workspace["measurements"][0]["config"]["parameters"]:
        _check_parameter(parameter)
    templates = _nominal_templates(channels, sum(bins_by_region.values()))
    nominal = NominalYields(
        templates=templates, bins_by_region=bins_by_region, signal=signal, signed=signed
    )
    for side, key in _SIDES.items():
        for nuisance, varied in _varied_templates(channels, templates, key).items():
            nominal.check(nuisance, side, varied)


def _check_channel(channel: JsonObject, bins: int) -> None:
    """Check each sample of a channel and its modifiers, and that none appears twice."""
    names = [sample["name"] for sample in channel["samples"]]
    for sample in channel["samples"]:
        place = f"the sample {sample['name']} in {channel['name']}"
        if names.count(sample["name"]) > 1:
            raise ConfigError(f"{place} appears twice. Rename one.")
        _check_histogram(sample["data"], bins, place)
        modifiers = [(modifier["name"], modifier["type"]) for modifier in sample["modifiers"]]
        for modifier in sample["modifiers"]:
            title = f"the variation {modifier['name']} of {place}"
            if modifiers.count((modifier["name"], modifier["type"])) > 1:
                raise ConfigError(f"{title} appears twice. Rename one.")
            _check_modifier(modifier, bins, title)


def _check_modifier(modifier: JsonObject, bins: int, title: str) -> None:
    """Check the factors or the histograms of a modifier, which `title` names."""
    data = modifier["data"]
    if modifier["type"] == "normsys":
        for factor in data.values():
            if not 0 < factor < math.inf:
                raise ConfigError(f"{title} has the factor {factor:g}. Give a positive one.")
    elif modifier["type"] == "histosys":
        for histogram in data.values():
            _check_histogram(histogram, bins, title)
    elif modifier["type"] in ("staterror", "shapesys"):
        _check_histogram(data, bins, title)


def _check_histogram(values: list[float], bins: int, title: str) -> None:
    """Require a finite number for each bin."""
    if len(values) != bins:
        raise ConfigError(f"{title} has {len(values)} bins. Give it the region's {bins}.")
    for number, value in enumerate(values, 1):
        if not math.isfinite(value):
            raise ConfigError(f"{title} is not finite in bin {number}. Correct that number.")


def _check_parameter(parameter: JsonObject) -> None:
    """Require finite settings of a parameter."""
    for key in ("inits", "auxdata", "sigmas", "factors"):
        if not np.isfinite(parameter.get(key, [])).all():
            raise ConfigError(f"the `{key}` of {parameter['name']} are not finite. Correct them.")


def _samples(channels: list[JsonObject]) -> Iterator[tuple[JsonObject, slice]]:
    """Yield each channel's samples, with their place among the bins of all channels."""
    first = 0
    for channel in channels:
        last = first + len(channel["samples"][0]["data"])
        for sample in channel["samples"]:
            yield sample, slice(first, last)
        first = last


def _nominal_templates(channels: list[JsonObject], total_bins: int) -> dict[str, Array]:
    """Collect each sample's events in the bins of all channels."""
    templates: dict[str, Array] = {}
    for sample, bins in _samples(channels):
        template = templates.setdefault(sample["name"], np.zeros(total_bins))
        template[bins] = sample["data"]
    return templates


def _varied_templates(
    channels: list[JsonObject], templates: Mapping[str, Array], key: str
) -> dict[str, dict[str, Array]]:
    """Collect the templates at one side, `hi` or `lo`, by nuisance and sample."""
    by_nuisance: dict[str, dict[str, Array]] = {}
    for sample, bins in _samples(channels):
        name = sample["name"]
        # A shape replaces the nominal, and a factor of the same name then multiplies it.
        for kind in ("histosys", "normsys"):
            for modifier in sample["modifiers"]:
                if modifier["type"] != kind:
                    continue
                of_nuisance = by_nuisance.setdefault(modifier["name"], {})
                varied = of_nuisance.setdefault(name, templates[name].copy())
                if kind == "histosys":
                    varied[bins] = modifier["data"][f"{key}_data"]
                else:
                    varied[bins] *= modifier["data"][key]
    return by_nuisance
