"""The page of `coffea-pol compare ttbar`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.report.pages import render_comparison
from coffea_pol.studies.ttbar_paper.comparison import TTbarSampleResult
from coffea_pol.studies.ttbar_paper.figures import pairing_figures


def points(result: Mapping[str, float] | None, sign: str = "") -> str:
    """Format a share and its error in percent. The `sign` "+" shows a plus too."""
    if result is None:
        return "–"
    return f"{100 * result['value']:{sign}.2f} ± {100 * result['error']:.2f}".replace("-", "−")


def render_pairing(
    samples: Sequence[TTbarSampleResult], summary: Mapping[str, Any], folder: Path
) -> str:
    """Write the figures into `folder`, and return the page."""
    return render_comparison(
        "studies/ttbar_paper/pairing.html.jinja",
        summary,
        {sample.name: pairing_figures(sample) for sample in samples},
        folder,
        title="Dilepton tt̄: pairing methods compared",
        points=points,
    )
