"""What the templates' summary says of their model, whichever version of the format it has."""

from collections.abc import Mapping
from typing import Any

Summary = Mapping[str, Any]


def upgraded(summary: Summary) -> dict[str, Any]:
    """Give a templates' summary every entry of the present format that describes the model.

    The empty summary of a bare workspace gets them too, and they are empty.
    """
    defaults: dict[str, Any] = {
        "title": None,
        "luminosity": None,
        "axes": [],
        "fiducial": {},
        "coefficients": {},
        "generator_bins": None,
        "normalisations": {},
        "sources": {},
        "eras": {},
        "fiducial_cuts": {},
        "distributions": {},
        "cross_checks": {},
    }
    described = {**defaults, **summary}
    if "fiducial_terms" not in summary:
        described = {**described, **_implied_by_first_version(described)}
    of_region = {"axes": described["axes"], "era": None, "control": False}
    regions = summary.get("regions", {})
    described["regions"] = {name: {**of_region, **region} for name, region in regions.items()}
    return described


def _implied_by_first_version(summary: Summary) -> dict[str, Any]:
    """Derive what a summary of version 1 does not list. It does not say which energy it is for."""
    fiducial = summary["fiducial"]
    strengths = {name: part["strength"] for name, part in fiducial.items() if "strength" in part}
    terms = []
    for name, part in fiducial.items():
        events = part["fraction"] * summary["fiducial_events"]
        terms.append(
            {
                "component": name,
                "bin": None,
                "sqrt_s": None,
                "events": events,
                "cross_section": events / summary["luminosity"],
                "strength": strengths.get(name),
                "norms": {part["nuisance"]: part["kappa"]} if "nuisance" in part else {},
            }
        )
    cuts = (summary.get("configuration") or {}).get("fiducial", {})
    return {
        "states": list(strengths),
        "strengths": strengths,
        "fiducial_terms": terms,
        "signal_templates": summary.get("signal_templates", {name: name for name in fiducial}),
        "signed": summary.get("signed", [name for name in fiducial if name not in strengths]),
        "fiducial_cuts": {name: {"value": cut, "description": ""} for name, cut in cuts.items()},
    }
