"""The model as a pyhf workspace."""

from typing import Any

from coffea_pol.core.arrays import Array
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.templates.model import StatisticalModel, Template
from coffea_pol.templates.names import identifier


def _modifier(name: str, kind: str, data: Any) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data}


def _sample(template: Template, errors: Array | None, region: str, bins: slice) -> dict[str, Any]:
    """Write one template in one region as a sample of pyhf's."""
    modifiers = []
    if template.strength:
        modifiers.append(_modifier(template.strength, "normfactor", None))
    for name, by_region in template.norms.items():
        if factor := by_region.get(region):
            modifiers.append(_modifier(name, "normsys", {"hi": factor, "lo": 1 / factor}))
    for name, (up, down) in template.shapes.items():
        sides = {"hi_data": up[bins].tolist(), "lo_data": down[bins].tolist()}
        modifiers.append(_modifier(name, "histosys", sides))
    if errors is not None:
        # One for all the samples: pyhf divides by their sum, which is positive.
        name = f"staterror_{identifier(region)}"
        modifiers.append(_modifier(name, "staterror", errors[bins].tolist()))
    return {"name": template.name, "data": template.nominal[bins].tolist(), "modifiers": modifiers}


def workspace(
    model: StatisticalModel, observed: Array, measurement: str, *, mc_errors: bool = True
) -> dict[str, Any]:
    """Write the model with these observations. The first strength is the parameter of interest."""
    strengths = list(dict.fromkeys(t.strength for t in model.templates if t.strength))
    parameters = [
        {"name": name, "inits": [1.0], "bounds": [list(STRENGTH_BOUNDS)]} for name in strengths
    ]
    shares = list(model.error_shares()) if mc_errors else [None] * len(model.templates)
    with_errors = list(zip(model.templates, shares, strict=True))
    channels = []
    observations = []
    for region, bins in model.regions.items():
        samples = [_sample(template, errors, region, bins) for template, errors in with_errors]
        channels.append({"name": region, "samples": samples})
        observations.append({"name": region, "data": observed[bins].tolist()})
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": observations,
        "measurements": [
            {"name": measurement, "config": {"poi": strengths[0], "parameters": parameters}}
        ],
    }
