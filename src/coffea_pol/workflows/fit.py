"""`coffea-pol fit`: strengths and fractions, from the output of `templates` or a bare workspace."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyhf

from coffea_pol.core.build import versions
from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.fit.folder import FIT, FORMAT_VERSION, OBSERVED, WORKSPACE, model_fingerprint
from coffea_pol.fit.loading import (
    Counts,
    checked_measurement,
    counts_of_templates,
    counts_of_workspace,
)
from coffea_pol.fit.measurement import Measurement
from coffea_pol.fit.results import FitSummary
from coffea_pol.fit.yields import prefit_yields
from coffea_pol.report.fit_report import render_fit
from coffea_pol.running.output_folder import OutputFolder, earlier_summary
from coffea_pol.storage.outputs import FIGURES, REPORT, SUMMARY


def fit(
    folder: str | Path,
    output: str | Path | None = None,
    *,
    unblind: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fit templates or a pyhf workspace, and write a summary and a report.

    Args:
        folder: The output folder of `templates`. It may also be a bare workspace: a JSON file, or
            a folder with `workspace.json` and no summary. Each free normfactor is then a strength,
            and there are no fiducial fractions.
        output: The folder to write. The default is `fit`, beside the workspace.
        unblind: Fit the data too. Without it they are not read, and only Asimov data are fitted.
        overwrite: Replace a fit of another model, or a fit to data.

    Returns:
        The content of `summary.json`. Its `expected` and `observed` each hold the `strengths`,
        `fractions`, `significance`, `goodness_of_fit`, `pulls` and `correlations` of one fit.
        `observed` is None while the data are blind.

    Example:
        >>> import json, pathlib, pyhf
        >>> from coffea_pol.workflows.fit import fit
        >>> model = pyhf.simplemodels.uncorrelated_background([20, 5], [50, 60], [3, 4])
        >>> workspace = pyhf.Workspace.build(model, [80, 67.5])
        >>> _ = pathlib.Path("model.json").write_text(json.dumps(workspace))
        >>> summary = fit("model.json", unblind=True)
        >>> round(summary["observed"]["strengths"]["mu"]["value"], 2)
        1.5
    """
    workspace_path, templates = _locate(Path(folder))
    target = OutputFolder(output_of(folder, output), (FIGURES, REPORT))
    if target.path.resolve() == workspace_path.parent.resolve():
        content = "templates" if templates else "workspace"
        raise OutputError(
            f"{workspace_path.parent}: holds the {content}. The fit needs a folder of its own."
        )
    workspace = _read_json(workspace_path)
    measurement = checked_measurement(workspace, templates, str(workspace_path))
    counts = None
    if unblind and templates:
        counts = _read_observed(workspace_path.parent, measurement)
    elif unblind:
        counts = counts_of_workspace(workspace, measurement, str(workspace_path))
    notes = templates["notes"] if templates else _workspace_notes(workspace, measurement, counts)
    fingerprint = model_fingerprint(workspace, templates.get("fiducial", {}))

    with target.locked():
        if earlier_summary(target.path).get("counts") not in (None, counts) and not overwrite:
            raise OutputError(
                f"{target.path}: holds a fit to data. Choose another folder, or pass --overwrite."
            )
        target.claim({"fingerprint": fingerprint}, overwrite=overwrite)
        summary = {
            "format_version": FORMAT_VERSION,
            "kind": "fit",
            **_measure(measurement, counts, templates, notes).to_dict(),
            "versions": {**versions(), "pyhf": pyhf.__version__},
            "fingerprint": fingerprint,
        }
        return target.publish(summary, render_fit)


def output_of(folder: str | Path, output: str | Path | None) -> Path:
    """Return the folder that `fit` writes for these arguments."""
    if output:
        return Path(output)
    source = Path(folder)
    return (source.parent if source.is_file() else source) / FIT


def load(folder: str | Path) -> tuple[Measurement, dict[str, Any]]:
    """Return the measurement that `fit` would make, and the templates' summary, if there is one."""
    path, templates = _locate(Path(folder))
    return checked_measurement(_read_json(path), templates, str(path)), templates


def _locate(source: Path) -> tuple[Path, dict[str, Any]]:
    """Return the workspace's path and the templates' summary, which is empty if it is bare."""
    if source.is_file():
        return source, {}
    has_summary = (source / SUMMARY).exists()
    if not has_summary and (source / WORKSPACE).exists():
        return source / WORKSPACE, {}
    summary = _read_json(source / SUMMARY) if has_summary else None
    if not isinstance(summary, dict) or summary.get("kind") != "templates":
        raise InputError(
            f"{source}: is not the output folder of `coffea-pol templates`, nor a pyhf workspace"
        )
    version = summary["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(f"{source}: has the format version {version}. Upgrade coffea-pol.")
    return source / WORKSPACE, summary


def _read_json(path: Path) -> Any:
    """Return a JSON file's content, or raise InputError."""
    try:
        return json.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error})") from None


def _read_observed(folder: Path, measurement: Measurement) -> Counts:
    """Read the data of a templates folder, in the order of the model's regions."""
    path = folder / OBSERVED
    counts = counts_of_templates(_read_json(path), measurement, str(path))
    if counts is None:
        raise InputError(f"{folder}: has no data. Its configuration named none, or it is a trial.")
    return counts


def _workspace_notes(
    workspace: Mapping[str, Any], measurement: Measurement, counts: Counts | None
) -> list[str]:
    """Say what is fitted in a bare workspace, and whether its observations are Asimov data."""
    name = workspace["measurements"][0]["name"]
    notes = [
        f"This is the workspace's measurement “{name}”, in which each free normfactor is a "
        "strength. The expected results are for the parameters' initial values."
    ]
    if counts:
        predicted = measurement.asimov()[: measurement.likelihood.bins]
        if np.allclose(np.concatenate(list(counts.values())), predicted, rtol=1e-9, atol=0):
            notes.append("The observations equal the prediction, so they look like Asimov data.")
    return notes


def _measure(
    measurement: Measurement, counts: Counts | None, templates: Mapping[str, Any], notes: list[str]
) -> FitSummary:
    """Fit Asimov data, and the counts if there are any."""
    likelihood = measurement.likelihood
    expected = measurement.result(measurement.asimov())
    observed = None
    if counts:
        data = likelihood.with_auxiliary(np.concatenate(list(counts.values())))
        observed = measurement.result(data)
        notes = [*notes, *observed.notes]
    return FitSummary(
        title=templates.get("title"),
        luminosity=templates.get("luminosity"),
        axes=templates.get("axes", []),
        fiducial=templates.get("fiducial", {}),
        regions=templates.get("regions", {}),
        notes=notes,
        prefit=prefit_yields(likelihood),
        expected=expected,
        observed=observed,
        counts=counts,
    )
