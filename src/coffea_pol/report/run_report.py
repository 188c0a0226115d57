"""A run's report: one HTML page that needs no other file."""

import base64
import json
from collections.abc import Collection, Mapping
from typing import Any

import hist

from coffea_pol.core.analysis import AnyAnalysis
from coffea_pol.report.pages import render, result_titles, with_error
from coffea_pol.report.run_figures import calibration_svg, distribution_svg, overview_svg

# More datasets than this are drawn together, unless each is asked for.
MOST_DRAWN_APART = 4
# By dataset and observable.
Histograms = Mapping[str, Mapping[str, hist.Hist]]
Section = Mapping[str, Any]


def _embedded(svg: bytes) -> str:
    return base64.b64encode(svg).decode()


def _own_figures(
    analysis: type[AnyAnalysis], section: Section, histograms: Mapping[str, hist.Hist]
) -> dict[str, str]:
    """Draw one dataset's distributions, by observable."""
    unit = "Expected events" if "yields" in section["results"] else "Weighted events"
    figures = {}
    for name, binning in analysis.binnings.items():
        if section["events_selected"] and name in histograms:
            svg = distribution_svg(
                histograms[name], analysis.parts, unit, log_scale=binning.log_scale
            )
            figures[name] = _embedded(svg)
    return figures


def _figures_together(
    analysis: type[AnyAnalysis], histograms: Histograms, unit: str | None
) -> dict[str, str]:
    """Draw each distribution of these datasets in one figure."""
    figures = {}
    for name, binning in analysis.binnings.items():
        by_dataset = {dataset: each[name] for dataset, each in histograms.items() if name in each}
        if by_dataset:
            figures[name] = _embedded(overview_svg(by_dataset, unit, log_scale=binning.log_scale))
    return figures


def _overviews(
    analysis: type[AnyAnalysis],
    sections: Mapping[str, Section],
    histograms: Histograms,
    simulated: Collection[str],
) -> dict[str, dict[str, str]]:
    """Draw the simulation together, and the data together, so that nothing is unblinded."""

    def size(name: str) -> float:
        yields = sections[name]["results"].get("yields")
        return yields["all"]["value"] if yields else sections[name]["events_selected"]

    filled = [name for name in sections if sections[name]["events_selected"]]
    largest_first = sorted(filled, key=size, reverse=True)
    simulation = {name: histograms[name] for name in largest_first if name in simulated}
    data = {name: histograms[name] for name in largest_first if name not in simulated}
    if all("yields" in sections[name]["results"] for name in simulation):
        of_simulation = {"Simulation": _figures_together(analysis, simulation, "Expected events")}
    else:
        title = "Simulation: the shapes of the datasets with most selected events"
        of_simulation = {title: _figures_together(analysis, simulation, None)}
    return of_simulation | {"Data": _figures_together(analysis, data, "Events")}


def render_report(
    analysis: type[AnyAnalysis],
    summary: Mapping[str, Any],
    histograms: Histograms,
    simulated: Collection[str],
    *,
    each_dataset: bool = False,
) -> str:
    """Make a run's page. `simulated` names the datasets that are not data."""
    sections = summary.get("datasets", {"": summary})
    is_apart = each_dataset or len(sections) <= MOST_DRAWN_APART
    drawn_apart = sections if is_apart else {}
    keys = ("configuration", "shifts", "hook", "model", "versions")
    recorded = {key: summary[key] for key in keys if key in summary}
    return render(
        "report/report.html.jinja",
        title=analysis.title,
        summary=summary,
        sections=sections,
        overviews={} if is_apart else _overviews(analysis, sections, histograms, simulated),
        figures={
            name: _own_figures(analysis, section, histograms[name])
            for name, section in drawn_apart.items()
        },
        calibrations={
            name: _embedded(calibration_svg(section["calibration"]))
            for name, section in drawn_apart.items()
            if section["calibration"]
        },
        result_titles=result_titles(analysis),
        with_error=with_error,
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
    )
