"""A run's report: one HTML page that needs no other file."""

import base64
import json
import math
from collections.abc import Mapping
from typing import Any

import hist
import jinja2

from coffea_pol.core.analysis import Analysis
from coffea_pol.plotting.figures import distribution_svg

RESULT_TITLES = {
    "fractions": "Polarisation fractions of the selected events, from GenZZPol",
    "cross_sections_fb": "Cross sections of the selected events [fb]",
    "purity": "Pairing purity",
}


def with_error(result: Mapping[str, float] | None) -> str:
    """To two significant digits of the error."""
    if result is None:
        return "no events"
    value, error = result["value"], result["error"]
    if not 0 < error < 1e4:
        return f"{value:.4g} ± {error:.2g}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("coffea_pol.plotting", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.get_template(template).render(**values)


def render_report(
    analysis: Analysis, summary: Mapping[str, Any], histograms: Mapping[str, hist.Hist]
) -> str:
    figures = {
        name: base64.b64encode(
            distribution_svg(histograms[name], analysis.parts, log_scale=binning.log_scale)
        ).decode()
        for name, binning in analysis.binnings.items()
        if summary["events_selected"] and name in histograms
    }
    recorded = {key: summary[key] for key in ("configuration", "hook", "model", "versions")}
    return render(
        "report.html.jinja",
        title=analysis.title,
        summary=summary,
        figures=figures,
        result_titles=RESULT_TITLES,
        with_error=with_error,
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
    )
