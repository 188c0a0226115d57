"""The page of `coffea-pol compare ttbar`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.plotting.figures import save_figures
from coffea_pol.plotting.pairing_figures import pairing_figures
from coffea_pol.plotting.report import render
from coffea_pol.ttbar.comparison import SampleResult


def points(result: Mapping[str, float] | None, sign: str = "") -> str:
    """In percent."""
    if result is None:
        return "–"
    return f"{100 * result['value']:{sign}.2f} ± {100 * result['error']:.2f}".replace("-", "−")


def render_pairing(
    samples: Sequence[SampleResult], summary: Mapping[str, Any], folder: Path
) -> str:
    """Also writes each figure to `folder`/figures, as PNG and PDF."""
    recorded = {key: summary[key] for key in ("study", "versions")}
    return render(
        "pairing.html.jinja",
        title="Dilepton tt̄: pairing methods compared",
        samples=summary["samples"],
        figures={s.name: save_figures(s.name, pairing_figures(s), folder) for s in samples},
        points=points,
        recorded=json.dumps(recorded, indent=2, ensure_ascii=False),
    )
