"""The pages of `templates` and `fit`, and the lines that `fit` prints."""

import base64
import io
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.fit.description import upgraded
from coffea_pol.fit.results import FitInterval, FitResult, FitSummary
from coffea_pol.report import fit_figures
from coffea_pol.report.figures import house_style, save_figures
from coffea_pol.report.pages import render


def strength_text(interval: FitInterval) -> str:
    """Write a strength with its interval."""
    return _interval_text(interval) if interval.error else f"{interval.value:g} (fixed)"


def fraction_text(interval: FitInterval) -> str:
    """Write a fraction with its interval, or say that no parameter can change it."""
    return _interval_text(interval) if interval.error else f"{interval.value:g} (identically)"


def _interval_text(interval: FitInterval) -> str:
    """Write a value and the distances to its ends, to two significant digits of the error."""
    decimals = max(1 - math.floor(math.log10(interval.error)), 0)

    def distance(end: float | None) -> str:
        return "open" if end is None else f"{abs(end - interval.value):.{decimals}f}"

    return f"{interval.value:z.{decimals}f} +{distance(interval.high)} −{distance(interval.low)}"


def fit_lines(summary: Mapping[str, Any]) -> list[str]:
    """Return the lines that show a fit's results in a terminal, from what `fit` returns."""
    fitted = FitSummary.from_dict(summary)
    subject = fitted.title or "results"
    if fitted.luminosity is not None:
        subject += f" at {fitted.luminosity:g} fb⁻¹"
    lines = []
    for name, result in fitted.results.items():
        lines.append(f"{name.capitalize()} {subject}")
        lines.extend(f"  {line}" for line in _result_lines(result))
    return lines


def _result_lines(result: FitResult) -> list[str]:
    """Return the table of one fit's strengths and fractions, its significance and its notes."""
    rows = [("component", "strength", "fraction") if result.fractions else ("name", "strength", "")]
    for component, strength in result.strengths.items():
        fraction = fraction_text(result.fractions[component]) if result.fractions else ""
        rows.append((component, strength_text(strength), fraction))
    name_width = max(len(row[0]) for row in rows)
    strength_width = max(len(row[1]) for row in rows)
    lines = [
        f"{name:<{name_width}}   {strength:<{strength_width}}   {fraction}".rstrip()
        for name, strength, fraction in rows
    ]
    if result.significance is not None:
        lines.append(f"Significance of {result.first_state}: {result.significance:.2f}σ")
    return [*lines, *result.notes]


def render_fit(summary: Mapping[str, Any], folder: Path) -> str:
    """Return a fit's page, and write its figures to `folder`/figures as PNG and PDF."""
    fitted = FitSummary.from_dict(summary)
    return render(
        "report/fit.html.jinja",
        title=f"{fitted.title}: fit" if fitted.title else "Fit",
        summary=fitted,
        figures=save_figures("fit", fit_figures.fit_figures(fitted), folder),
        strength_text=strength_text,
        fraction_text=fraction_text,
        recorded=json.dumps(summary["versions"], indent=2),
    )


def render_templates(summary: Mapping[str, Any], model: Any) -> str:
    """Return the page of the templates.

    `model` has `regions`, each a slice of the bins, and `templates`, each with its `name`,
    `nominal`, `strength`, `norms` and `shapes`.
    """
    title = summary.get("title")
    recorded = {key: summary.get(key) for key in ("configuration", "hook", "model", "versions")}
    return render(
        "report/templates.html.jinja",
        title=f"{title}: templates" if title else "Templates",
        summary=summary,
        names=[template.name for template in model.templates],
        sizes=_nuisance_sizes(model),
        images=_share_images(summary, model),
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
    )


def _share_images(summary: Mapping[str, Any], model: Any) -> dict[str, str]:
    """Draw the floating and the signed templates of each region, as a PNG in base 64."""
    signed = upgraded(summary)["signed"]
    shown = [
        template.name
        for template in model.templates
        if template.strength or template.name in signed
    ]
    images = {}
    with house_style():
        for region, bins in model.regions.items():
            figure = fit_figures.template_shares(
                region,
                yields={template.name: template.nominal[bins] for template in model.templates},
                shown=shown,
                ranges=summary["regions"][region]["bins"],
                axes=summary["axes"],
            )
            image = io.BytesIO()
            figure.savefig(image, dpi=110)
            images[region] = base64.b64encode(image.getvalue()).decode()
    return images


def _nuisance_sizes(model: Any) -> dict[str, dict[str, str]]:
    """Describe, by nuisance and template, the change of the yield and that of all the bins."""
    sizes: dict[str, dict[str, str]] = {}
    for template in model.templates:
        for nuisance, by_region in template.norms.items():
            factor = max(by_region.values())
            sizes.setdefault(nuisance, {})[template.name] = f"{factor - 1:+.1%}"
        # The sum of a signed template may vanish, and the sum of its bins' sizes does not.
        scale = np.abs(template.nominal).sum() or 1
        for nuisance, up_and_down in template.shapes.items():
            changes = np.array(up_and_down) - template.nominal
            of_yield = changes[0].sum() / scale
            of_bins = np.abs(changes).sum(axis=1).max() / scale
            sizes.setdefault(nuisance, {})[template.name] = f"{of_yield:+.1%} ({of_bins:.1%})"
    return sizes
