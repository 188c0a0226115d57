"""Finding the edits of a workspace that would make its distributions wrong.

Edits are found from the sums over the bins. So one that keeps each sum, or that changes the numbers
of a scale envelope, goes unnoticed in the distributions, though not in the fit.
"""

import collections
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.description import Summary
from coffea_pol.fit.roles import is_mc_error

JsonObject = Mapping[str, Any]
# As a share of a sample's events: sums of the same single-precision weights agree within this.
_ROUNDING = 1e-4
# Such a nuisance is an envelope, which is taken bin by bin, so that its sum depends on the bins.
_ENVELOPE_PREFIX = "scale_"


@dataclass
class _Effect:
    """What one parameter does to one sample, summed over channels.

    Attributes:
        changes: Of the events, at +1σ and −1σ. A normfactor counts as doubling them.
        size: The sum of the sizes of the bins' changes.
    """

    changes: Array = field(default_factory=lambda: np.zeros(2))
    size: float = 0

    def add(self, in_bins: Array) -> None:
        """Add the changes of one channel's bins, as (sides, bins)."""
        self.changes += in_bins.sum(axis=1)
        self.size += np.abs(in_bins).sum()


def unshared_edit(
    workspace: JsonObject, stored: JsonObject, templates: Summary, parameters: Collection[str]
) -> str | None:
    """Name an edit of the workspace that `distributions.json` cannot follow, if there is one.

    It follows the settings of the workspace's `parameters`, and the removal of a whole parameter.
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
    return _changed_effect(channels, _fullest_distribution(stored, templates), parameters)


def _fullest_distribution(stored: JsonObject, templates: Summary) -> list[JsonObject]:
    """Pick the channels of a distribution that lacks no event, as that of an axis does not."""
    channels = {channel["name"]: channel for channel in stored["workspace"]["channels"]}
    distributions = templates["distributions"]
    name = next((axis for axis in templates["axes"] if axis in distributions), min(distributions))
    return [channels[channel] for channel in distributions[name]["channels"]]


def _changed_effect(
    fitted: list[JsonObject], drawn: list[JsonObject], parameters: Collection[str]
) -> str | None:
    """Name a parameter that changes a sample differently in two sets of bins of the same events."""
    in_fit = _effects(fitted)
    in_drawn = _effects(drawn)
    events = _events(fitted)
    for sample, parameter in {**in_fit, **in_drawn}:
        ours = in_fit[sample, parameter]
        theirs = in_drawn[sample, parameter]
        if parameter not in parameters:
            continue
        if not ours.size or not theirs.size:
            difference = ours.size + theirs.size
        elif parameter.startswith(_ENVELOPE_PREFIX):
            continue
        else:
            difference = np.abs(ours.changes - theirs.changes).max()
        if difference > _ROUNDING * events[sample]:
            return f"the effect of {parameter} on {sample} has changed"
    return None


def _effects(channels: Iterable[JsonObject]) -> dict[tuple[str, str], _Effect]:
    """Sum the effects by sample and parameter, without those of the bins' MC errors."""
    effects: dict[tuple[str, str], _Effect] = collections.defaultdict(_Effect)
    for channel in channels:
        for sample in channel["samples"]:
            for parameter, varied in _varied(sample).items():
                effects[sample["name"], parameter].add(varied - sample["data"])
    return effects


def _varied(sample: JsonObject) -> dict[str, Array]:
    """Give a sample's bins at +1σ and −1σ of each parameter, which may be a shape and a factor."""
    shapes = {}
    factors = {}
    for modifier in sample["modifiers"]:
        name, kind, data = modifier["name"], modifier["type"], modifier["data"]
        if is_mc_error(name, kind):
            continue
        if kind == "histosys":
            shapes[name] = [data["hi_data"], data["lo_data"]]
        else:
            factors[name] = [[data["hi"]], [data["lo"]]] if kind == "normsys" else [[2], [2]]
    return {
        name: np.multiply(shapes.get(name, [sample["data"]] * 2), factors.get(name, 1))
        for name in (*shapes, *factors)
    }


def _events(channels: Iterable[JsonObject]) -> dict[str, float]:
    """Sum the sizes of each sample's bins."""
    events: dict[str, float] = collections.defaultdict(float)
    for channel in channels:
        for sample in channel["samples"]:
            events[sample["name"]] += np.abs(sample["data"]).sum()
    return events
