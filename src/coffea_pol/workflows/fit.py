"""`coffea-pol fit`: the measurement, from the output of `templates` or from a bare workspace."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyhf

from coffea_pol.core.build import versions
from coffea_pol.core.errors import InputError, OutputError
from coffea_pol.fit.description import upgraded
from coffea_pol.fit.distributions import DistributionModel
from coffea_pol.fit.folder import (
    DISTRIBUTIONS,
    FIT,
    FORMAT_VERSION,
    OBSERVED,
    WORKSPACE,
    model_fingerprint,
)
from coffea_pol.fit.loading import (
    Counts,
    checked_distributions,
    checked_measurement,
    counts_of_distributions,
    counts_of_templates,
    counts_of_workspace,
)
from coffea_pol.fit.measurement import Measurement
from coffea_pol.fit.results import DistributionRecord, FitSummary
from coffea_pol.fit.yields import prefit_yields
from coffea_pol.report.fit_report import render_fit
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.output_folder import OutputFolder
from coffea_pol.storage.outputs import FIGURES, REPORT, SUMMARY
from coffea_pol.storage.store import Store, open_store


@dataclass
class _FitInputs:
    """What is read for a fit beside its model.

    Attributes:
        notes: What a reader of the results should know about these inputs.
        counts: By region, the data, unless they are blind.
        distributions: Their model, if there are any.
        distribution_counts: By observable, the data, unless they are blind.
    """

    notes: list[str]
    counts: Counts | None = None
    distributions: DistributionModel | None = None
    distribution_counts: Counts = field(default_factory=dict)


def fit(
    folder: str | Path,
    output: str | Path | None = None,
    *,
    unblind: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fit templates or a pyhf workspace, and write a summary and a report.

    Args:
        folder: The output folder or address of `templates`. It may also be a bare workspace: a JSON
            file, or a folder with `workspace.json` and no summary. Each free normfactor is then a
            strength, and there are no fiducial fractions.
        output: The folder or address to write. The default is `fit`, beside the workspace.
        unblind: Fit the data too. Without it they are not read, and only Asimov data are fitted.
        overwrite: Replace a fit of another model, or a fit to data.

    Returns:
        The content of `summary.json`. Its `expected` and `observed` each hold the `strengths`,
        `fractions`, `cross_sections`, `significance`, `uncertainties`, `goodness_of_fit` and more
        of one fit, as `FitResult` lists them. `observed` is None while the data are blind.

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
    store, name, templates = _locate(folder)
    target = OutputFolder(output or store.address.joined(FIT).full, (FIGURES, REPORT))
    if target.store.address.is_same_folder(store.address):
        content = "templates" if templates else "workspace"
        raise OutputError(f"{store.name}: holds the {content}. The fit needs a folder of its own.")
    origin = store.address.joined(name).name
    workspace = _read_json(store, name)
    measurement = checked_measurement(workspace, templates, origin)
    if templates:
        inputs = _inputs_of_templates(store, workspace, measurement, templates, unblind=unblind)
    else:
        counts = counts_of_workspace(workspace, measurement, origin) if unblind else None
        inputs = _FitInputs(_workspace_notes(workspace, measurement, counts), counts)
    fingerprint = model_fingerprint(workspace, templates)

    with target.locked():
        if target.summary().get("counts") not in (None, inputs.counts) and not overwrite:
            raise OutputError(
                f"{target.store.name}: holds a fit to data. Choose another folder, or pass "
                "--overwrite."
            )
        target.claim({"fingerprint": fingerprint}, overwrite=overwrite)
        summary = {
            "format_version": FORMAT_VERSION,
            "kind": "fit",
            **_measure(measurement, inputs, upgraded(templates)).to_dict(),
            "versions": {**versions(), "pyhf": pyhf.__version__},
            "fingerprint": fingerprint,
        }
        return target.publish(summary, render_fit)


def output_of(folder: str | Path, output: str | Path | None) -> str:
    """Name the folder that `fit` writes for these arguments, without any secret."""
    if output:
        return Address.of(output).name
    store, _ = _split(folder)
    return store.address.joined(FIT).name


def load(folder: str | Path) -> tuple[Measurement, dict[str, Any]]:
    """Return the measurement that `fit` would make, and the templates' summary, if there is one."""
    store, name, templates = _locate(folder)
    origin = store.address.joined(name).name
    return checked_measurement(_read_json(store, name), templates, origin), templates


def _split(source: str | Path) -> tuple[Store, str | None]:
    """Return the folder that `source` is, or that it lies in; in that case its own name too."""
    address = Address.of(source)
    if address.scheme and address.base_name.endswith(".json"):
        return open_store(address.joined("..").full), address.base_name
    if not address.scheme and Path(address.full).is_file():
        return open_store(Path(address.name).parent), address.base_name
    return open_store(source), None


def _locate(source: str | Path) -> tuple[Store, str, dict[str, Any]]:
    """Return the workspace's folder and name, and the templates' summary, which may be empty."""
    store, name = _split(source)
    if name:
        return store, name, {}
    has_summary = store.exists(SUMMARY)
    if not has_summary and store.exists(WORKSPACE):
        return store, WORKSPACE, {}
    summary = _read_json(store, SUMMARY) if has_summary else None
    if not isinstance(summary, dict) or summary.get("kind") != "templates":
        raise InputError(
            f"{store.name}: is not the output folder of `coffea-pol templates`, nor a pyhf "
            "workspace"
        )
    version = summary["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(f"{store.name}: has the format version {version}. Upgrade coffea-pol.")
    return store, WORKSPACE, summary


def _read_json(store: Store, name: str) -> Any:
    """Return a JSON file's content, or raise InputError."""
    path = store.address.joined(name).name
    content = store.read(name)
    if content is None:
        raise InputError(f"{path}: cannot be read (no such file)")
    try:
        return json.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: cannot be read ({error})") from None


def _inputs_of_templates(
    store: Store,
    workspace: Mapping[str, Any],
    measurement: Measurement,
    templates: Mapping[str, Any],
    *,
    unblind: bool,
) -> _FitInputs:
    """Read a templates folder's distributions, and its data if they are to be unblinded."""
    described = upgraded(templates)
    inputs = _FitInputs(notes=list(described["notes"]))
    if described["distributions"]:
        stored = _read_json(store, DISTRIBUTIONS)
        origin = store.address.joined(DISTRIBUTIONS).name
        inputs.distributions, notes = checked_distributions(
            stored, workspace, measurement, described, origin
        )
        inputs.notes += notes
    if not unblind:
        return inputs

    origin = store.address.joined(OBSERVED).name
    observed = _read_json(store, OBSERVED)
    inputs.counts = counts_of_templates(observed, measurement, origin)
    if inputs.counts is None:
        raise InputError(
            f"{store.name}: has no data. Its configuration named none, or it is a trial."
        )
    if inputs.distributions:
        inputs.distribution_counts, notes = counts_of_distributions(
            observed, inputs.counts, described, origin
        )
        inputs.notes += notes
    return inputs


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
    measurement: Measurement, inputs: _FitInputs, templates: Mapping[str, Any]
) -> FitSummary:
    """Fit Asimov data, and the counts if there are any."""
    likelihood = measurement.likelihood
    expected = measurement.result(measurement.asimov(), inputs.distributions, "Expected")
    observed = None
    notes = inputs.notes
    if inputs.counts:
        data = likelihood.with_auxiliary(np.concatenate(list(inputs.counts.values())))
        observed = measurement.result(data, inputs.distributions, "Observed")
        notes = [*notes, *observed.notes]
    return FitSummary(
        title=templates["title"],
        luminosity=templates["luminosity"],
        eras=templates["eras"],
        axes=templates["axes"],
        fiducial=templates["fiducial"],
        fiducial_cuts=templates["fiducial_cuts"],
        bounds={
            name: coefficient["bound"]
            for name, coefficient in templates["coefficients"].items()
            if coefficient["bound"] is not None
        },
        generator_bins=templates["generator_bins"],
        signal_templates=templates["signal_templates"],
        regions=templates["regions"],
        notes=notes,
        prefit=prefit_yields(likelihood),
        distributions=_distribution_records(inputs, templates),
        expected=expected,
        observed=observed,
        counts=inputs.counts,
    )


def _distribution_records(
    inputs: _FitInputs, templates: Mapping[str, Any]
) -> dict[str, DistributionRecord]:
    """Give each distribution its axis, its prediction before the fit, and its data."""
    if inputs.distributions is None:
        return {}
    prefit = inputs.distributions.prefit()
    return {
        name: DistributionRecord(
            label=axis["label"],
            is_mathtext=axis["is_mathtext"],
            edges=axis["edges"],
            prefit=prefit[name],
            counts=inputs.distribution_counts.get(name),
        )
        for name, axis in templates["distributions"].items()
    }
