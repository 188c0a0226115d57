"""`coffea-pol templates`: from one unpolarised sample to a workspace and a datacard."""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.cutflow import describe_unscored
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.progress import say
from coffea_pol.core.secrets import redact_all
from coffea_pol.core.sums import fraction
from coffea_pol.report.fit_report import render_templates
from coffea_pol.running.campaign import process_samples
from coffea_pol.running.executors import open_pool
from coffea_pol.running.output_folder import OutputFolder, earlier_summary
from coffea_pol.running.parts import models_used
from coffea_pol.running.provenance import fingerprint, provenance
from coffea_pol.running.records import Plan
from coffea_pol.running.results import choices_of, hook_with_files, notes_on_files
from coffea_pol.running.tally import Tally
from coffea_pol.storage import trees
from coffea_pol.storage.outputs import REPORT
from coffea_pol.templates.checks import require_placed, require_same_collisions
from coffea_pol.templates.config import DATA, Sources, TemplateConfig, read_config
from coffea_pol.templates.datacard import SHAPES, datacard
from coffea_pol.templates.filling import CATEGORIES, NOMINAL
from coffea_pol.templates.model import (
    FIXED_PARTS,
    SIGNAL,
    Background,
    Model,
    build_model,
    norm_name,
    strength_name,
)
from coffea_pol.templates.reading import Reading, added
from coffea_pol.templates.spec import Spec
from coffea_pol.templates.sums import Bins, SampleSums, choose_bins, grouping
from coffea_pol.templates.workspace import workspace

FORMAT_VERSION = 1
WORKSPACE, DATACARD, TEMPLATES, OBSERVED = (
    "workspace.json",
    "datacard.txt",
    "templates.json",
    "observed.json",
)
_PRODUCTS = (WORKSPACE, DATACARD, SHAPES, TEMPLATES, OBSERVED, REPORT)
# Where `fit` writes by default, within the templates' folder.
FIT = "fit"
_CUT_DATA = "a part of the data has less than their luminosity, and nothing shows how much."


def templates(
    configuration: str | Path | Mapping[str, Any], output: str | Path, **options: Any
) -> dict[str, Any]:
    """Write the outputs, and return the summary. `options` override the configuration."""
    config, folder = read_config(configuration, options), OutputFolder(Path(output), _PRODUCTS)
    origin = None if isinstance(configuration, Mapping) else Path(configuration)
    reading = Reading(Sources(config, origin, folder.is_output))
    with folder.locked(), open_pool(config) as pool:
        grids = reading.grids(pool)
        samples, sums = reading.samples(grids), reading.ready_sums(grids)
        everything = [sample for own in samples.values() for sample in own]
        plan = Plan(everything, config, None)
        recorded = {*Spec.model_fields, "luminosity", "signal", "backgrounds", "data", "settings"}
        described = redact_all(json.loads(config.model_dump_json(include=recorded)))
        own = fingerprint(plan.fingerprint, described, [s.total.tolist() for s in sums.values()])
        records = folder.resume(plan, own, overwrite=config.overwrite)
        found = iter(process_samples(everything, config, records, pool))
        tallies = {name: [next(found) for _ in parts] for name, parts in samples.items()}
        if lost := [entry["error"] for tally in tallies.get(DATA, ()) for entry in tally.skipped]:
            raise InputError(f"data cannot be skipped, as the luminosity would be wrong. {lost[0]}")
        flat = [tally for parts in tallies.values() for tally in parts]
        for tally in flat:
            require_placed(tally, config.max_unscored)
        sums |= {name: added(name, parts) for name, parts in tallies.items()}
        require_same_collisions(tallies)
        if any(tally.is_cut_short for tally in tallies.get(DATA, ())):
            if config.unblind:
                raise ConfigError(f"data cannot be unblinded in a trial: {_CUT_DATA}")
            del sums[DATA]
        sums[SIGNAL] = reading.with_fiducial(sums[SIGNAL], tallies[SIGNAL], pool)

        bins = choose_bins(config, grids, sums[SIGNAL], [sums[name] for name in config.backgrounds])
        sums = {name: cells.binned(bins.starts) for name, cells in sums.items()}
        backgrounds = {
            n: Background(sums[n], b.uncertainty, bool(b.files))
            for n, b in config.backgrounds.items()
        }
        model = build_model(
            config, {r: len(own) for r, own in bins.ranges.items()}, sums[SIGNAL], backgrounds
        )
        known = provenance(samples[SIGNAL][0].processor)
        signal_totals = next(t.totals for t in tallies[SIGNAL] if t.totals["events_read"])
        summary = {
            "format_version": FORMAT_VERSION,
            "kind": "templates",
            **_summarise(config, model, bins, sums[SIGNAL]),
            "blind": not config.unblind,
            "notes": _notes(config, model, tallies, sums[SIGNAL], sum(g.size for g in grids)),
            "datasets": {
                tally.name: {
                    "luminosity": tally.scaling.luminosity,
                    "scale": tally.scale.factor,
                    "choices": choices_of(tally),
                    "inputs": tally.inputs,
                    "skipped": tally.skipped,
                }
                for tally in flat
            },
            "configuration": described,
            **models_used(signal_totals),
            "hook": hook_with_files(known["hook"], flat),
            "versions": known["versions"],
            "fingerprint": own,
        }
        _discard_outdated_fit(folder.path / FIT, model, sums, summary)
        return folder.publish(summary, functools.partial(_write, config, model, sums))


def model_fingerprint(spec: Mapping[str, Any], fiducial: Mapping[str, Any]) -> str:
    """Hash what decides an expected fit. `templates --unblind` changes only the observations."""
    return fingerprint({**spec, "observations": None}, fiducial)


def _observed(model: Model, sums: Mapping[str, SampleSums]) -> dict[str, list[float]] | None:
    if DATA not in sums:
        return None
    return {region: sums[DATA].total[bins].tolist() for region, bins in model.regions.items()}


def _discard_outdated_fit(
    path: Path, model: Model, sums: Mapping[str, SampleSums], summary: Mapping[str, Any]
) -> None:
    """Remove a fit of other templates or data, which would pass for that of the new ones."""
    earlier = earlier_summary(path)
    if earlier.get("kind") != "fit":
        return
    own = model_fingerprint(workspace(model, model.expected), summary["fiducial"])
    if earlier["fingerprint"] != own or earlier["counts"] not in (None, _observed(model, sums)):
        OutputFolder(path).discard()
        say(f"Removed {path}, which was a fit of the earlier templates.")


def _summarise(
    config: TemplateConfig, model: Model, bins: Bins, signal: SampleSums
) -> dict[str, Any]:
    groups, whole = grouping(config.states), np.eye(len(CATEGORIES))[-1]

    def sums_of(part: np.ndarray) -> dict[str, float]:
        products = part @ signal.fiducial_products
        return {
            "sumw": part @ signal.fiducial[NOMINAL],
            "sumw2": products @ part,
            "overlap": products @ whole,
        }

    fiducial: dict[str, dict[str, Any]] = {}
    for name, part in zip((*config.states, *FIXED_PARTS), groups.T, strict=True):
        share = fraction(sums_of(part), sums_of(whole)) or {}
        fiducial[name] = {"fraction": float(share["value"]), "mc_error": float(share["error"])}
        fiducial[name] |= (
            {"nuisance": norm_name(name), "kappa": 1 + getattr(config.variations, name)}
            if name in FIXED_PARTS
            else {"strength": strength_name(name)}
        )
    relative = np.sqrt(model.variance) / model.expected
    return {
        "luminosity": config.luminosity,
        "axes": config.observable.axes,
        "fiducial": fiducial,
        "fiducial_events": float(signal.fiducial[NOMINAL][-1]),
        "regions": {
            region: {
                "bins": bins.ranges[region],
                "yields": {t.name: float(t.nominal[own].sum()) for t in model.templates},
                "largest_mc_error": float(relative[own].max()),
            }
            for region, own in model.regions.items()
        },
    }


def _notes(
    config: TemplateConfig,
    model: Model,
    tallies: Mapping[str, Sequence[Tally]],
    signal: SampleSums,
    cells: int,
) -> list[str]:
    notes = [
        "The fractions are of q q̄ → ZZ inside the generator-level cuts, interference included. "
        "gg → ZZ is outside them, and "
        + ("belongs among the backgrounds." if config.backgrounds else "no background was given.")
    ]
    notes[0] = f"{config.remark} {notes[0]}".strip()
    notes += sorted({note for tally in tallies[SIGNAL] for note in tally.totals["notes"]})
    for name, parts in tallies.items():
        for tally in parts:
            notes += [f"{tally.name}: {note}" for note in notes_on_files(tally)]
            if name == DATA and tally.is_cut_short:
                notes.append(f"The data are left out of this trial, since {_CUT_DATA}")
            if not (own := tally.totals.get("templates")):
                continue
            counts = own["unplaced"][NOMINAL]
            if name == DATA and not config.unblind:  # their number is not to be shown
                if lost := counts["events"] + counts["undecided"]:
                    notes.append(f"{tally.name}: {lost} events have no score, and are in no bin.")
            elif described := describe_unscored(counts):
                notes.append(f"{tally.name}: {described} These events are in no bin.")
            if count := own["unusable"]:
                notes.append(
                    f"{name}: {count} varied weights are not finite, and were taken as nominal."
                )
    wanted = config.variations
    for absent, text in (
        (
            wanted.scale is None and "scale/0" not in signal.sums,
            "scale variation: the signal has no LHEScaleWeight",
        ),
        (wanted.pdf is None, "PDF variation: variations.pdf does not say which kind the set is"),
        (
            wanted.method and "one_loop/up" not in signal.sums,
            "variation of the method: it is known for `default` and the labels nlo",
        ),
    ):
        if absent:
            notes.append(f"There is no {text}.")
    if config.observable.edges and (merged := cells - len(model.variance)):
        notes.append(
            f"Bins with no prediction, or a negative one, were joined to a neighbour: {merged}."
        )
    return notes


def _write(
    config: TemplateConfig,
    model: Model,
    sums: Mapping[str, SampleSums],
    summary: Mapping[str, Any],
    finished: Path,
) -> str:
    def write(name: str, content: Any, indent: int | None = None) -> None:
        text = json.dumps(content, indent=indent, default=np.ndarray.tolist)
        (finished / name).write_text(text + "\n", "utf-8")

    shown = sums[DATA].total if config.unblind else model.expected
    write(WORKSPACE, workspace(model, shown), 1)
    text, histograms = datacard(model, shown)
    (finished / DATACARD).write_text(text, "utf-8")
    with trees.create(finished / SHAPES) as file:
        file.update(histograms)
    write(OBSERVED, {"format_version": FORMAT_VERSION, "regions": _observed(model, sums)})
    raw = {
        name: {"sums": s.sums, "covariance": s.products, "fiducial": s.fiducial}
        for name, s in sums.items()
        if name != DATA
    }
    write(TEMPLATES, {"format_version": FORMAT_VERSION, "categories": CATEGORIES, "samples": raw})
    return render_templates(summary, model)
