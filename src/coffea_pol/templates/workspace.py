"""The model as a pyhf workspace."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.templates.mc_errors import ErrorGroup, exported_trials, pyhf_errors
from coffea_pol.templates.model import StatisticalModel, Template
from coffea_pol.templates.trials import shares_by_size

JsonObject = dict[str, Any]
# In standard deviations: the range of an MC error's parameter in Combine.
_MC_ERROR_RANGE = 7
# Beyond this relative error, a fit may well meet pyhf's own lower bound, which is zero.
_WIDE = 0.2


def _modifier(name: str, kind: str, data: Any) -> JsonObject:
    return {"name": name, "type": kind, "data": data}


def _sample(template: Template, region: str, bins: slice) -> JsonObject:
    """Write one template in one region as a sample of pyhf's, without its `staterror`."""
    modifiers = []
    if template.strength:
        modifiers.append(_modifier(template.strength, "normfactor", None))
    for name, factor in template.norms_in(region).items():
        modifiers.append(_modifier(name, "normsys", {"hi": factor, "lo": 1 / factor}))
    for name, (up, down) in template.shapes_in(bins).items():
        sides = {"hi_data": up.tolist(), "lo_data": down.tolist()}
        modifiers.append(_modifier(name, "histosys", sides))
    return {"name": template.name, "data": template.nominal[bins].tolist(), "modifiers": modifiers}


def _rows_in(model: StatisticalModel, bins: slice) -> list[int]:
    """Return the places of the templates that a region's channel holds: those with events there.

    One that has none anywhere stays, so that its parameters exist. So does one in an empty region.
    """
    rows = [
        row
        for row, template in enumerate(model.templates)
        if template.nominal[bins].any() or template.shapes_in(bins) or not template.nominal.any()
    ]
    return rows or [0]


def _channel(
    model: StatisticalModel, region: str, groups: Sequence[ErrorGroup]
) -> tuple[JsonObject, list[JsonObject]]:
    """Write a region as a channel, and the settings that the parameters of its MC errors need."""
    bins = model.regions[region]
    samples = {row: _sample(model.templates[row], region, bins) for row in _rows_in(model, bins)}
    settings = []
    for group in groups:
        if not group.variance.any():
            continue
        rows = [row for row in model.rows_of(group.samples) if row in samples]
        nominal = np.array([model.templates[row].nominal[bins] for row in rows])
        # pyhf adds these in quadrature, and divides by the sum of their samples.
        errors = np.sqrt(group.variance * shares_by_size(nominal))
        for row, share in zip(rows, errors, strict=True):
            samples[row]["modifiers"].append(_modifier(group.name, "staterror", share.tolist()))
        events = np.where(group.variance > 0, nominal.sum(axis=0), 1)
        widths = np.sqrt(group.variance) / events
        if len(groups) > 1 and widths.max() > _WIDE:
            reach = _MC_ERROR_RANGE * np.where(widths > 0, widths, _WIDE)
            bounds = np.column_stack([1 - reach, 1 + reach])
            settings.append({"name": group.name, "bounds": bounds.tolist()})
    return {"name": region, "samples": list(samples.values())}, settings


def workspace(
    model: StatisticalModel, observed: Array, measurement: str, *, mc_errors: bool = True
) -> JsonObject:
    """Write the model with these observations. The first strength is the parameter of interest.

    Without `mc_errors`, the prediction of a bin may be zero or negative.
    """
    groups: dict[str, list[ErrorGroup]] = {}
    if mc_errors:
        model, groups, _ = pyhf_errors(exported_trials(model))
    parameters = [
        {"name": name, "inits": [1.0], "bounds": [list(STRENGTH_BOUNDS)]}
        for name in model.strengths
    ]
    channels = []
    observations = []
    for region, bins in model.regions.items():
        channel, settings = _channel(model, region, groups.get(region, []))
        channels.append(channel)
        parameters += settings
        observations.append({"name": region, "data": observed[bins].tolist()})
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": observations,
        "measurements": [
            {"name": measurement, "config": {"poi": model.strengths[0], "parameters": parameters}}
        ],
    }
