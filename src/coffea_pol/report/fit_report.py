"""The pages of `templates` and `fit`, and the lines that they print."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_pol.fit.description import upgraded
from coffea_pol.fit.loading import ON_DISTRIBUTIONS
from coffea_pol.fit.results import FitSummary
from coffea_pol.report import (
    bin_figures,
    fit_figures,
    fit_tables,
    template_figures,
    template_tables,
)
from coffea_pol.report.figures import embedded, save_figures
from coffea_pol.report.pages import render


def fit_lines(summary: Mapping[str, Any]) -> list[str]:
    """Return the lines that show a fit's results in a terminal, from what `fit` returns."""
    fitted = FitSummary.from_dict(summary)
    subject = fitted.title or "results"
    if fitted.luminosity is not None:
        subject += f" at {fitted.luminosity:g} fb⁻¹"
    lines = []
    for name, result in fitted.results.items():
        lines.append(f"{name.capitalize()} {subject}")
        of_result = fit_tables.result_lines(result, is_observed=name == "observed")
        lines.extend(f"  {line}" for line in of_result)
    return [*lines, *(note for note in fitted.notes if note.startswith(ON_DISTRIBUTIONS))]


def templates_lines(summary: Mapping[str, Any]) -> list[str]:
    """Return the lines that show the templates' yields and cross-checks in a terminal."""
    described = upgraded(summary)
    lines = template_tables.yields_table(described, template_tables.groups_of(described)).lines(">")
    if described["cross_checks"]:
        lines += ["", *template_tables.cross_check_table(described).lines(">")]
    return lines


def render_fit(summary: Mapping[str, Any], folder: Path) -> str:
    """Return a fit's page, and write its figures to `folder`/figures as PNG and PDF."""
    fitted = FitSummary.from_dict(summary)
    result = fitted.observed or fitted.expected
    saved = save_figures("fit", fit_figures.fit_figures(fitted), folder)

    def figures(*beginnings: str) -> list[dict[str, str]]:
        return [figure for figure in saved if figure["name"].startswith(beginnings)]

    return render(
        "report/fit.html.jinja",
        title=f"{fitted.title}: fit" if fitted.title else "Fit",
        summary=fitted,
        result=result,
        tables=fit_tables,
        figures=figures,
        recorded=json.dumps(summary["versions"], indent=2),
    )


def render_templates(summary: Mapping[str, Any], model: Any) -> str:
    """Return the page of the templates.

    `model` has `regions`, each a slice of the bins, and `templates`, each with its `name`,
    `nominal`, `strength`, `norms` and `shapes`.
    """
    described = upgraded(summary)
    groups = template_tables.groups_of(described)
    title = described["title"]
    recorded = {key: summary.get(key) for key in ("configuration", "hook", "model", "versions")}
    return render(
        "report/templates.html.jinja",
        title=f"{title}: templates" if title else "Templates",
        summary=described,
        yields=template_tables.yields_table(described, groups),
        shares=embedded(template_figures.share_figures(described, model, groups)),
        migration=embedded(bin_figures.migration(described["generator_bins"])),
        cross_checks=template_tables.cross_check_table(described),
        checked=embedded(template_figures.cross_check_figures(described, model, groups)),
        nuisances=template_tables.nuisance_table(described, model, groups),
        regional_norms=template_tables.regional_norms_table(described, model, groups),
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
    )
