"""The pages of `templates` and `fit`."""

import base64
import io
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np

from coffea_pol.report import fit_figures
from coffea_pol.report.figures import STYLE, save_figures
from coffea_pol.report.pages import render


def with_interval(found: Mapping[str, Any]) -> str:
    """To two significant digits of the error. An end beyond a strength's bound is open."""
    if not found["error"]:
        return f"{found['value']:g} (fixed)"
    decimals = max(1 - math.floor(math.log10(found["error"])), 0)

    def distance(end: str) -> str:
        return "open" if found[end] is None else f"{abs(found[end] - found['value']):.{decimals}f}"

    return f"{found['value']:.{decimals}f} +{distance('high')} −{distance('low')}"


def _sizes(model: Any) -> dict[str, dict[str, str]]:
    """By nuisance and template: the change of the yield, and the largest change of a bin."""
    sizes: dict[str, dict[str, str]] = {}
    for template in model.templates:
        for name, factor in template.norms.items():
            sizes.setdefault(name, {})[template.name] = f"{factor - 1:+.1%}"
        for name, sides in template.shapes.items():
            changes, size = np.array(sides) - template.nominal, np.abs(template.nominal).sum() or 1
            moved = np.abs(changes).sum(axis=1).max() / size
            sizes.setdefault(name, {})[template.name] = (
                f"{changes[0].sum() / size:+.1%} ({moved:.1%})"
            )
    return sizes


def render_templates(summary: Mapping[str, Any], model: Any) -> str:
    """`model` is a `fitting.model.Model`."""
    states, images = [t.name for t in model.templates if t.strength], {}
    with matplotlib.style.context(["petroff10", STYLE]):
        for region, bins in model.regions.items():
            yields = {template.name: template.nominal[bins] for template in model.templates}
            fit_figures.shapes(summary, region, yields, states).savefig(
                image := io.BytesIO(), dpi=110
            )
            images[region] = base64.b64encode(image.getvalue()).decode()
    recorded = {key: summary[key] for key in ("configuration", "hook", "model", "versions")}
    return render(
        "report/templates.html.jinja",
        title="Polarised ZZ templates",
        summary=summary,
        names=[template.name for template in model.templates],
        sizes=_sizes(model),
        images=images,
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
    )


def render_fit(summary: Mapping[str, Any], folder: Path) -> str:
    """Also writes the figures to `folder`/figures, as PNG and PDF."""
    return render(
        "report/fit.html.jinja",
        title="ZZ polarisation fit",
        summary=summary,
        results={name: summary[name] for name in ("expected", "observed") if summary[name]},
        figures=save_figures("fit", fit_figures.fit_figures(summary), folder),
        with_interval=with_interval,
        recorded=json.dumps(summary["versions"], indent=2),
    )
