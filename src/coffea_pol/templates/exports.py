"""The files that hold a model: the workspace, the datacard, the raw sums and the data."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.fit.folder import FORMAT_VERSION, OBSERVED, WORKSPACE
from coffea_pol.storage import trees
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.datacard import SHAPES, datacard
from coffea_pol.templates.model import StatisticalModel
from coffea_pol.templates.names import DATA
from coffea_pol.templates.sums import SampleSums
from coffea_pol.templates.workspace import workspace

DATACARD = "datacard.txt"
TEMPLATES = "templates.json"
FILE_NAMES = (WORKSPACE, DATACARD, SHAPES, TEMPLATES, OBSERVED)


def observed_counts(
    model: StatisticalModel, sums: Mapping[str, SampleSums]
) -> dict[str, list[float]] | None:
    """Return the data's events in each region's bins, or None if there are no data."""
    if DATA not in sums:
        return None
    return {region: sums[DATA].total[bins].tolist() for region, bins in model.regions.items()}


def write_exports(
    folder: Path, config: TemplateConfig, model: StatisticalModel, sums: Mapping[str, SampleSums]
) -> None:
    """Write FILE_NAMES. Only OBSERVED shows the data, unless they are unblinded."""
    shown = sums[DATA].total if config.unblind else model.expected
    _write_json(folder / WORKSPACE, workspace(model, shown, config.templating.measurement), 1)
    text, histograms = datacard(model, shown, config.templating.title)
    (folder / DATACARD).write_text(text, "utf-8")
    with trees.create(folder / SHAPES) as file:
        file.update(histograms)
    version = {"format_version": FORMAT_VERSION}
    _write_json(folder / OBSERVED, {**version, "regions": observed_counts(model, sums)})
    samples = {
        name: {"sums": each.sums, "covariance": each.products, "fiducial": each.fiducial}
        for name, each in sums.items()
        if name != DATA
    }
    categories = config.grouping.categories
    _write_json(folder / TEMPLATES, {**version, "categories": categories, "samples": samples})


def _write_json(path: Path, content: Any, indent: int | None = None) -> None:
    text = json.dumps(content, indent=indent, default=np.ndarray.tolist)
    path.write_text(text + "\n", "utf-8")
