"""`coffea-pol templates`: from one sample of a process to a workspace and a datacard."""

import itertools
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol import registry
from coffea_pol.core.build import versions
from coffea_pol.core.config import merged, read_toml
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.fingerprint import fingerprint
from coffea_pol.core.secrets import redact_all
from coffea_pol.fit.folder import FIT, FORMAT_VERSION, model_fingerprint
from coffea_pol.report.fit_report import render_templates
from coffea_pol.running.executors import open_workers
from coffea_pol.running.loop import run_files
from coffea_pol.running.plan import RunPlan, SampleToRun
from coffea_pol.running.provenance import provenance
from coffea_pol.running.results import choices_of, hook_with_files
from coffea_pol.running.resuming import resume
from coffea_pol.running.tally import Tally
from coffea_pol.storage.output_folder import OutputFolder
from coffea_pol.storage.outputs import REPORT
from coffea_pol.templates.assembling import Assembler
from coffea_pol.templates.bins import choose_bins
from coffea_pol.templates.building import BinnedEra, build_models
from coffea_pol.templates.config import TemplateConfig, config_type
from coffea_pol.templates.consistency import check_config
from coffea_pol.templates.exports import FILE_NAMES, observed_counts, write_exports
from coffea_pol.templates.notes import notes_on_model, notes_on_samples
from coffea_pol.templates.reading import SampleReader
from coffea_pol.templates.sources import SampleFinder
from coffea_pol.templates.spec import Spec
from coffea_pol.templates.summary import describe_model, sources_of
from coffea_pol.templates.workspace import workspace

logger = logging.getLogger(__name__)

# The keys that say what is measured, as opposed to how the files are read.
_RECORDED = {
    *Spec.model_fields,
    "luminosity",
    "signal",
    "signals",
    "backgrounds",
    "data",
    "settings",
}


def templates(
    configuration: str | Path | Mapping[str, Any], output: str | Path, **options: Any
) -> dict[str, Any]:
    """Split a signal into templates, and write them as a pyhf workspace and a Combine datacard.

    Args:
        configuration: A TOML file as `docs/reference/measurement.md` describes it, or its content.
        output: The folder or the address for the results.
        **options: Keys that override the configuration's, such as `unblind` or `executor`.

    Returns:
        The summary, which is also written to `summary.json`.

    Example:
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> from coffea_pol.workflows.templates import templates
        >>> _ = simulate_zz("sample.root", 5000)
        >>> summary = templates({"luminosity": 450, "signal": {"files": "sample.root"}}, "out")
        >>> list(summary["fiducial"])
        ['LL', 'LT+TL', 'TT', 'interference', 'other']
    """
    origin = None if isinstance(configuration, Mapping) else Path(configuration)
    config = _read_config(configuration, options)
    folder = OutputFolder(
        output, (*FILE_NAMES, REPORT), timeout=config.timeout, retries=config.retries
    )
    reader = SampleReader(SampleFinder(config, origin, folder.is_output))
    recorded = redact_all(json.loads(config.model_dump_json(include=_RECORDED)))
    with folder.locked(), open_workers(config) as workers:
        reader.find_own_coefficients(workers)
        cells = reader.cells(workers)
        samples = reader.samples(cells)
        ready = reader.ready_sums(cells)
        all_samples = list(itertools.chain(*samples.values()))
        hook = next(filter(None, map(_hook_of, all_samples)), None)
        plan = RunPlan(all_samples, config.model_copy(update={"hook": hook and hook["name"]}), None)
        ready_totals = [each.total.tolist() for each in ready.values()]
        run_fingerprint = fingerprint(plan.fingerprint, recorded, ready_totals)
        ledger = resume(folder, plan, run_fingerprint, overwrite=config.overwrite)
        all_tallies = run_files(all_samples, config, workers, ledger)
        in_order = iter(all_tallies)
        tallies = {piece: [next(in_order) for _ in parts] for piece, parts in samples.items()}
        reader.check(tallies)
        assembler = Assembler(config, tallies, reader.unskimmed_tallies(tallies, workers), ready)

        eras = []
        for in_cells in map(assembler.era, config.era_names):
            bins = choose_bins(config, cells, in_cells)
            eras.append(BinnedEra(bins, in_cells.binned(bins.starts)))
        models = build_models(config, eras)
        model = models.fitted
        signal_totals = next(tally.totals for tally in all_tallies if tally.totals.events_read)
        summary = {
            "format_version": FORMAT_VERSION,
            "kind": "templates",
            **describe_model(config, model, cells, eras),
            "sources": sources_of(config, model, assembler.nuisances_of),
            "blind": not config.unblind,
            "notes": [
                *notes_on_samples(config, tallies),
                *notes_on_model(config, model, cells, eras, assembler),
            ],
            "datasets": _describe_datasets(all_samples, all_tallies),
            "configuration": recorded,
            **signal_totals.describe_models(),
            "hook": hook_with_files(hook, all_tallies),
            "versions": versions(),
            "fingerprint": run_fingerprint,
        }
        asimov = workspace(model, model.expected, config.templating.measurement)
        _discard_outdated_fit(
            OutputFolder(folder.store.address.joined(FIT).full),
            model_fingerprint(asimov, summary),
            observed_counts(models, eras)["regions"],
        )

        def render(summary: Mapping[str, Any], finished: Path) -> str:
            write_exports(finished, config, models, eras)
            return render_templates(summary, model)

        return folder.publish(summary, render)


def _read_config(
    configuration: str | Path | Mapping[str, Any], options: Mapping[str, Any]
) -> TemplateConfig:
    """Check a configuration against the process that its key `analysis` names."""
    if isinstance(configuration, Mapping):
        origin = "configuration"
        values = merged(configuration, options)
    else:
        origin = str(configuration)
        values = merged(read_toml(Path(configuration)), options)
    if options:
        origin += ", or an option"
    if "signals" in values and "signal" not in values:
        raise ConfigError(
            f"{origin}: the first signal is [signal], and [signals.NAME] are further ones"
        )
    process = registry.process_named(str(values.pop("analysis", registry.DEFAULT_FOR_TEMPLATES)))
    measurement = values.pop("measurement", None)
    try:
        kind = config_type(process.analysis_type(), measurement and str(measurement))
    except ConfigError as error:
        raise ConfigError(f"{origin}: {error}") from None
    if misplaced := set(values) & set(process.settings_type.model_fields) - set(kind.model_fields):
        key = min(misplaced)
        raise ConfigError(f"{origin}: {key} belongs in [settings], or is settings.{key} in --set")
    config = kind.parse(values, origin)
    try:
        check_config(config)
    except ConfigError as error:
        raise ConfigError(f"{origin}: {error}") from None
    return config


def _hook_of(sample: SampleToRun) -> dict[str, str] | None:
    """Give the name and the hash of a dataset's hook, if it has one."""
    hook: dict[str, str] | None = provenance(sample.processor)["hook"]
    return hook


def _describe_datasets(samples: Sequence[SampleToRun], tallies: Sequence[Tally]) -> dict[str, Any]:
    return {
        tally.name: {
            "hook": _hook_of(sample),
            "luminosity": tally.scaling.luminosity,
            "scale": tally.scale.factor,
            "choices": choices_of(tally),
            "inputs": tally.inputs,
            "skipped": tally.skipped,
        }
        for sample, tally in zip(samples, tallies, strict=True)
    }


def _discard_outdated_fit(
    fit_folder: OutputFolder, of_model: str, counts: Mapping[str, list[float]] | None
) -> None:
    """Remove a fit of other templates or data, which would pass for that of the new ones."""
    earlier = fit_folder.summary()
    if earlier.get("kind") != "fit":
        return
    if earlier["fingerprint"] != of_model or earlier["counts"] not in (None, counts):
        fit_folder.discard()
        logger.warning(
            "Removed %s, which was a fit of the earlier templates.", fit_folder.store.name
        )
