"""`coffea-pol fit`: the polarisation fractions, from the output of `coffea-pol templates`."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pyhf

from coffea_pol.core.build import versions
from coffea_pol.core.errors import ConfigError, FitError, InputError, OutputError
from coffea_pol.fit.folder import (
    FIT,
    FORMAT_VERSION,
    OBSERVED,
    WORKSPACE,
    model_fingerprint,
)
from coffea_pol.fit.measurement import Measurement
from coffea_pol.fit.workspace_checks import check_workspace
from coffea_pol.report.fit_report import render_fit
from coffea_pol.running.output_folder import OutputFolder, earlier_summary
from coffea_pol.storage.outputs import FIGURES, REPORT

# pyhf's own errors have no common base, and what passes its schema may still break it in any way.
_REFUSALS_OF_PYHF = (
    *(getattr(pyhf.exceptions, name) for name in pyhf.exceptions.__all__),
    pyhf.exceptions.InvalidNameReuse,
    AssertionError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def output_of(folder: str | Path, output: str | Path | None) -> Path:
    return Path(output or Path(folder) / FIT)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from None


def load(folder: str | Path) -> tuple[Measurement, dict[str, Any]]:
    """The model, with any edits of the user's to its workspace, and the templates' summary."""
    summary, path = earlier_summary(Path(folder)), Path(folder) / WORKSPACE
    if summary.get("kind") != "templates":
        raise InputError(f"{folder}: is not the output folder of `coffea-pol templates`")
    if (version := summary["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{folder}: has the format version {version}. Upgrade coffea-pol.")
    workspace = _read(path)
    try:
        pyhf.Workspace(workspace)
        check_workspace(workspace, signal=summary["fiducial"])
        return Measurement(workspace, summary["fiducial"]), summary
    except (ConfigError, FitError) as error:
        raise InputError(f"{path}: {error}") from None
    except _REFUSALS_OF_PYHF as error:
        raise InputError(
            f"{path}: is not a workspace that pyhf accepts ({error!s:.300}). Undo the edit, or run "
            "`coffea-pol templates` again."
        ) from None


def _observed(folder: Path, measurement: Measurement) -> dict[str, list[float]]:
    """Read the data's counts, in the order of the model's regions."""
    path = folder / OBSERVED
    content = _read(path)
    if not isinstance(content, dict) or "regions" not in content:
        raise InputError(f"{path}: has no `regions`. Run `coffea-pol templates` again.")
    regions = content["regions"]
    if regions is None:
        raise InputError(f"{folder}: has no data. Its configuration named none, or it is a trial.")
    bins = measurement.likelihood.model.config.channel_nbins
    if not isinstance(regions, dict) or _lengths(regions) != bins:
        raise InputError(
            f"{path}: does not have the workspace's regions and bins, which are {bins}. "
            "Edit both files alike."
        )
    for region, counts in regions.items():
        for number, count in enumerate(counts, 1):
            if type(count) not in (int, float) or not 0 <= count < math.inf:
                raise InputError(
                    f"{path}: bin {number} of {region} holds {count!r}. Give a number of events, "
                    "which is finite and not negative."
                )
    return {name: regions[name] for name in bins}


def _lengths(regions: dict[str, Any]) -> dict[str, int | None]:
    return {name: len(own) if isinstance(own, list) else None for name, own in regions.items()}


def fit(
    folder: str | Path,
    output: str | Path | None = None,
    *,
    unblind: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the report, and return the summary. The data are read only with `unblind`."""
    target = OutputFolder(output_of(folder, output), (FIGURES, REPORT))
    if target.path.resolve() == Path(folder).resolve():
        raise OutputError(f"{folder}: holds the templates. The fit needs a folder of its own.")
    measurement, templates = load(folder)
    counts = _observed(Path(folder), measurement) if unblind else None
    own = model_fingerprint(_read(Path(folder) / WORKSPACE), templates["fiducial"])
    with target.locked():
        earlier = earlier_summary(target.path)
        if earlier.get("counts") not in (None, counts) and not overwrite:
            raise OutputError(
                f"{target.path}: holds a fit to data. Choose another folder, or pass --overwrite."
            )
        target.claim({"fingerprint": own}, overwrite=overwrite)
        summary = {
            "format_version": FORMAT_VERSION,
            "kind": "fit",
            **{
                key: templates[key]
                for key in ("luminosity", "axes", "fiducial", "regions", "notes")
            },
            "prefit": measurement.prefit(),
            "expected": measurement.result(measurement.asimov()),
            "observed": None,
            "counts": counts,
            "versions": {**versions(), "pyhf": pyhf.__version__},
            "fingerprint": own,
        }
        if counts:
            data = measurement.likelihood.with_auxiliary(np.concatenate(list(counts.values())))
            summary["observed"] = measurement.result(data)
            summary["notes"] = [*summary["notes"], *summary["observed"]["notes"]]
        return target.publish(summary, render_fit)
