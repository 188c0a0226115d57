"""HTML pages that need no other file: a run's report, and the frame of a comparison's."""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hist
import jinja2

from coffea_pol.report.figures import Drawn, calibration_svg, distribution_svg, save_figures

if TYPE_CHECKING:
    from coffea_pol.core.analysis import AnyAnalysis


def result_titles(analysis: "type[AnyAnalysis]") -> dict[str, str]:
    """Return the heading of each table that a run of this analysis can give."""
    return {**analysis.table_titles, "yields": "Expected events"}


def with_error(result: Mapping[str, float] | None) -> str:
    """Write a value and its error, to two significant digits of the error."""
    if result is None:
        return "no events"
    value, error = result["value"], result["error"]
    if not 0 < error < 1e4:
        return f"{value:.4g} ± {error:.2g}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def render(template: str, **values: Any) -> str:
    """Fill a template, which is named by its path within the package."""
    loader = jinja2.PackageLoader("coffea_pol", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.get_template(template).render(**values)


def render_comparison(
    template: str,
    summary: Mapping[str, Any],
    figures: Mapping[str, Iterable[Drawn]],
    folder: Path,
    **values: Any,
) -> str:
    """Make a comparison's page, and write each sample's figures into the folder as PNG and PDF."""
    recorded = {key: summary[key] for key in ("study", "versions")}
    return render(
        template,
        samples=summary["samples"],
        figures={name: save_figures(name, drawn, folder) for name, drawn in figures.items()},
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
        **values,
    )


def render_report(
    analysis: "type[AnyAnalysis]",
    summary: Mapping[str, Any],
    histograms: Mapping[str, Mapping[str, hist.Hist]],
) -> str:
    """Make a run's page from its summary and each dataset's histograms."""
    sections = summary.get("datasets", {"": summary})

    def images(dataset: str) -> dict[str, str]:
        section = sections[dataset]
        unit = "Expected events" if "yields" in section["results"] else "Weighted events"
        encoded = {}
        for name, binning in analysis.binnings.items():
            if section["events_selected"] and name in histograms[dataset]:
                histogram = histograms[dataset][name]
                svg = distribution_svg(histogram, analysis.parts, unit, log_scale=binning.log_scale)
                encoded[name] = base64.b64encode(svg).decode()
        return encoded

    calibrations = {
        dataset: base64.b64encode(calibration_svg(section["calibration"])).decode()
        for dataset, section in sections.items()
        if section["calibration"]
    }
    keys = ("configuration", "shifts", "hook", "model", "versions")
    recorded = {key: summary[key] for key in keys if key in summary}
    return render(
        "report/report.html.jinja",
        title=analysis.title,
        summary=summary,
        sections=sections,
        figures={dataset: images(dataset) for dataset in sections},
        calibrations=calibrations,
        result_titles=result_titles(analysis),
        with_error=with_error,
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
    )
