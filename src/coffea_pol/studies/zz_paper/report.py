"""A comparison's figure files, and the one HTML page that holds them with its tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.diboson.truth import ORIGINS
from coffea_pol.report.comparison_report import render_comparison
from coffea_pol.report.pages import with_error
from coffea_pol.studies.zz_paper.comparison import GROUPS
from coffea_pol.studies.zz_paper.figures import sample_figures
from coffea_pol.studies.zz_paper.results import ZZSampleResult


def percent(result: Mapping[str, float] | None) -> str:
    """Format a relative difference and its error in percent."""
    if result is None:
        return "–"
    decimals = 3 if result["error"] < 5e-5 else 2
    text = f"{100 * result['value']:+.{decimals}f} ± {100 * result['error']:.{decimals}f}%"
    return text.replace("-", "−")


def _table_3(samples: Mapping[str, Any]) -> dict[str, Any]:
    """Lay out Table 3, whose columns are models by name and size. Ready models span the rows."""
    models = next(iter(samples.values()))["models"]
    trained = [model for model in models if model["trained_on"] is not None]
    return {
        "columns": list(dict.fromkeys((model["name"], model["size"]) for model in trained)),
        "rows": list(dict.fromkeys(model["trained_on"] for model in trained)) or [None],
        "ready": [model for model in models if model["trained_on"] is None],
    }


def render_study(
    samples: Sequence[ZZSampleResult], summary: Mapping[str, Any], folder: Path
) -> str:
    """Write the figures into `folder`, and return the page."""
    return render_comparison(
        "studies/zz_paper/study.html.jinja",
        summary,
        {sample.name: sample_figures(sample) for sample in samples},
        folder,
        title="ZZ → 4ℓ polarisation: labels, models and direct simulation",
        table_3=_table_3(summary["samples"]),
        groups=GROUPS,
        origins=ORIGINS,
        percent=percent,
        with_error=with_error,
    )
