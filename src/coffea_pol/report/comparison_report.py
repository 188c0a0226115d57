"""The frame of a page that compares methods."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from coffea_pol.report.figures import Drawn, save_figures
from coffea_pol.report.pages import render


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
