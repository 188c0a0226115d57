"""The page of `coffea-pol compare ttbar`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.report.comparison_report import render_comparison
from coffea_pol.report.figures import Drawn
from coffea_pol.studies.ttbar_paper.comparison import TTbarSampleResult
from coffea_pol.studies.ttbar_paper.figures import pairing_figures
from coffea_pol.studies.ttbar_paper.sampling_errors import FEWEST_TO_JUDGE
from coffea_pol.studies.ttbar_paper.top_figures import top_figures


def plus_minus(result: Mapping[str, float] | None, form: str, scale: float = 1) -> str:
    """Format a value and its error, both times `scale`. A `form` such as "+.1f" shows a plus."""
    if result is None:
        return "–"
    value = format(scale * result["value"], form)
    error = format(scale * result["error"], form.lstrip("+"))
    return f"{value} ± {error}".replace("-", "−")


def points(result: Mapping[str, float] | None, sign: str = "") -> str:
    """Format a share and its error in percent. The `sign` "+" shows a plus too."""
    return plus_minus(result, f"{sign}.2f", 100)


def efficiency_text(method: Mapping[str, Any], purity: str) -> str:
    """Format a method's efficiency at a purity in percent, unless too few events show it."""
    efficiency = method[f"efficiency_at_{purity}"]
    if (
        efficiency
        and method["cuts"][purity] is None
        and (efficiency["value"] or efficiency["error"])
    ):
        return "too few"
    return points(efficiency)


def too_small_note(sample: Mapping[str, Any]) -> str | None:
    """Say that a sample of the summary is too small to judge, if it is."""
    if not sample.get("too_small"):
        return None
    return (
        f"This sample is too small to judge the methods. It has {sample['events']:,} selected "
        f"events, whose weights make them worth {int(sample['effective_events']):,}, and at least "
        f"{FEWEST_TO_JUDGE} are needed. Give it more simulated events."
    )


def _figures(sample: TTbarSampleResult) -> Iterable[Drawn]:
    """Draw a sample's figures, unless it is too small to judge."""
    if sample.is_too_small:
        return ()
    return itertools.chain(top_figures(sample), pairing_figures(sample))


def render_pairing(
    samples: Sequence[TTbarSampleResult], summary: Mapping[str, Any], folder: Path
) -> str:
    """Write the figures into `folder`, and return the page."""
    return render_comparison(
        "studies/ttbar_paper/pairing.html.jinja",
        summary,
        {sample.name: _figures(sample) for sample in samples},
        folder,
        title="Dilepton tt̄: pairing and reconstruction methods compared",
        points=points,
        efficiency_text=efficiency_text,
        plus_minus=plus_minus,
        too_small_note=too_small_note,
        fewest=FEWEST_TO_JUDGE,
    )
