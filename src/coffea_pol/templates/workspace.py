"""The model as a pyhf workspace."""

from typing import Any

from coffea_pol.core.arrays import Array
from coffea_pol.fit.bounds import STRENGTH_BOUNDS
from coffea_pol.templates.model import Model, Template
from coffea_pol.templates.names import identifier


def _sample(template: Template, errors: Array, region: str, bins: slice) -> dict[str, Any]:
    def modifier(name: str, kind: str, data: Any) -> dict[str, Any]:
        return {"name": name, "type": kind, "data": data}

    modifiers = [
        *([modifier(template.strength, "normfactor", None)] if template.strength else []),
        *(modifier(name, "normsys", {"hi": k, "lo": 1 / k}) for name, k in template.norms.items()),
        *(
            modifier(
                name, "histosys", {"hi_data": up[bins].tolist(), "lo_data": down[bins].tolist()}
            )
            for name, (up, down) in template.shapes.items()
        ),
        # One for all the samples: pyhf divides by their sum, which is positive.
        modifier(f"staterror_{identifier(region)}", "staterror", errors[bins].tolist()),
    ]
    return {"name": template.name, "data": template.nominal[bins].tolist(), "modifiers": modifiers}


def workspace(model: Model, observed: Array) -> dict[str, Any]:
    strengths = [template.strength for template in model.templates if template.strength]
    parameters = [
        {"name": name, "inits": [1.0], "bounds": [list(STRENGTH_BOUNDS)]} for name in strengths
    ]
    with_errors = list(zip(model.templates, model.error_shares(), strict=True))
    return {
        "version": "1.0.0",
        "channels": [
            {"name": region, "samples": [_sample(t, e, region, bins) for t, e in with_errors]}
            for region, bins in model.regions.items()
        ],
        "observations": [
            {"name": region, "data": observed[bins].tolist()}
            for region, bins in model.regions.items()
        ],
        "measurements": [
            {"name": "polarisation", "config": {"poi": strengths[0], "parameters": parameters}}
        ],
    }
