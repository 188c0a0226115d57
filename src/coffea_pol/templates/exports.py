"""The files that hold a model: the workspace, the datacard, the raw sums and the data."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.fit.folder import DISTRIBUTIONS, FORMAT_VERSION, OBSERVED, WORKSPACE
from coffea_pol.storage import trees
from coffea_pol.templates.building import BinnedEra, Models
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.datacard import SHAPES, datacard
from coffea_pol.templates.model import StatisticalModel
from coffea_pol.templates.names import qualified
from coffea_pol.templates.sums import add_by_variation, under, variation_names
from coffea_pol.templates.workspace import workspace

DATACARD = "datacard.txt"
TEMPLATES = "templates.json"
FILE_NAMES = (WORKSPACE, DATACARD, SHAPES, TEMPLATES, OBSERVED, DISTRIBUTIONS)
Counts = dict[str, list[float]]


def observed_counts(models: Models, eras: Sequence[BinnedEra]) -> dict[str, Counts | None]:
    """Return the data's events in the `regions` and in the `distributions`, or None for each."""
    if any(era.sums.data is None for era in eras):
        return {"regions": None, "distributions": None}
    parts = [np.split(era.sums.data.total, [era.bins.fitted]) for era in eras if era.sums.data]
    fitted, drawn = map(np.concatenate, zip(*parts, strict=True))
    return {
        "regions": _by_channel(models.fitted, fitted),
        "distributions": _by_channel(models.drawn, drawn),
    }


def _by_channel(model: StatisticalModel, values: Array) -> Counts:
    return {name: values[bins].tolist() for name, bins in model.regions.items()}


def write_exports(
    folder: Path, config: TemplateConfig, models: Models, eras: Sequence[BinnedEra]
) -> None:
    """Write FILE_NAMES. Only OBSERVED shows the data, unless they are unblinded."""
    model = models.fitted
    measurement = config.templating.measurement
    observed = observed_counts(models, eras)
    shown = model.expected
    if config.unblind and observed["regions"]:
        shown = np.concatenate(list(observed["regions"].values()))
    _write_json(folder / WORKSPACE, workspace(model, shown, measurement), 1)
    text, histograms = datacard(model, shown, config.templating.title)
    (folder / DATACARD).write_text(text, "utf-8")
    with trees.create(folder / SHAPES) as file:
        file.update(histograms)
    version = {"format_version": FORMAT_VERSION}
    _write_json(folder / OBSERVED, version | observed)
    drawn = models.drawn
    distributions = {
        "workspace": workspace(drawn, np.zeros_like(drawn.expected), measurement, mc_errors=False),
        "variances": _by_channel(drawn, drawn.variance),
    }
    _write_json(folder / DISTRIBUTIONS, version | distributions)
    raw = {"categories": config.grouping.categories, "samples": _raw_sums(config, eras)}
    _write_json(folder / TEMPLATES, version | raw)


def _raw_sums(config: TemplateConfig, eras: Sequence[BinnedEra]) -> dict[str, Mapping[str, Any]]:
    """Give each sample's sums in the bins of all eras; a signal's by generator-level bin."""
    samples: dict[str, Mapping[str, Any]] = {}
    sizes = [era.bins.fitted for era in eras]

    def joined(by_era: Sequence[Array], index: int) -> Array:
        return np.concatenate(
            [each[index, :size] for each, size in zip(by_era, sizes, strict=True)]
        )

    for name in (*config.all_signals, *config.backgrounds):
        by_era = [(era.sums.signals | era.sums.backgrounds)[name] for era in eras]
        keys = variation_names(each.sums for each in by_era)
        fiducial = add_by_variation([each.fiducial for each in by_era])
        bin_names = config.bin_names if name in config.all_signals else [None]
        for index, bin_name in enumerate(bin_names):
            samples[qualified(name, bin_name)] = {
                "sums": {key: joined([under(e.sums, key) for e in by_era], index) for key in keys},
                "covariance": joined([each.products for each in by_era], index),
                "fiducial": {key: sums[index, 0] for key, sums in fiducial.items()},
            }
    return samples


def _write_json(path: Path, content: Any, indent: int | None = None) -> None:
    text = json.dumps(content, indent=indent, default=np.ndarray.tolist)
    path.write_text(text + "\n", "utf-8")
