"""A run's summary and histogram file, from its datasets' tallies."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import hist

from coffea_pol.core.analysis import AnyAnalysis
from coffea_pol.core.calibration import calibration_rows, describe_miscalibration
from coffea_pol.core.cutflow import describe_unscored
from coffea_pol.running.datasets import folder_name
from coffea_pol.running.friends import PROVENANCE
from coffea_pol.running.tally import Tally
from coffea_pol.storage import trees

FORMAT_VERSION = 1
_PARTIAL = {
    "trial": "This is a trial on a part of the events.",
    "shard": "This is one shard, so nothing is normalised. Add them up with coffea-pol merge.",
}


def scaled_histograms(tally: Tally) -> dict[str, hist.Hist]:
    """Return a dataset's histograms, in expected events if it has a luminosity."""
    factor = tally.scale.factor or 1
    return {name: histogram * factor for name, histogram in tally.totals.histograms.items()}


def write_histograms(path: Path, tallies: Sequence[Tally], provenance: Mapping[str, Any]) -> None:
    """Write one TH1D for each observable and category, as `[dataset/]observable/category`.

    All selected events under a shift are `[dataset/]observable/shift_NAME`.
    """
    by_name = {}
    for tally in tallies:
        folder = folder_name(tally.name)
        for observable, histogram in scaled_histograms(tally).items():
            for category in histogram.axes["category"]:
                by_name[f"{folder}/{observable}/{category}".lstrip("/")] = histogram[category, :]
        for shift, totals in tally.totals.shifted.items():
            for observable, histogram in totals["histograms"].items():
                name = f"{folder}/{observable}/shift_{shift}".lstrip("/")
                by_name[name] = histogram["all", :] * (tally.scale.factor or 1)
    with trees.create(path) as file:
        file.update(by_name)
        file[PROVENANCE] = json.dumps({"format_version": FORMAT_VERSION, **provenance})


def hook_with_files(
    hook: Mapping[str, Any] | None, tallies: Sequence[Tally]
) -> dict[str, Any] | None:
    """Add to a hook's description the files that it opened."""
    files = (pair for tally in tallies for pair in tally.totals.hook_files)
    return {**hook, "files": dict(sorted(files))} if hook else None


def notes_on_files(tally: Tally) -> list[str]:
    """Say what the user should know of a dataset's normalisation and its missing files."""
    notes = list(tally.scale.notes)
    if tally.partial:
        notes.append(_PARTIAL[tally.partial])
    if tally.is_cut_short and not tally.totals.simulated:
        notes.append("These data hold less luminosity than the dataset.")
    if count := len(tally.skipped):
        effect = (
            "They are out of the normalisation too."
            if tally.totals.simulated
            else "The rest hold less luminosity than the dataset."
        )
        notes.append(f"Bad files left out: {count} of {count + len(tally.inputs)}. {effect}")
    return notes


def notes_on_unscored(tally: Tally) -> list[str]:
    """Say how many events passed the cuts without a score. 0.3.0 did not count them."""
    counts = tally.totals.unscored
    lost = counts and describe_unscored(counts)
    return [f"{lost} They are in no histogram and no yield."] if lost else []


def _shifted(tally: Tally) -> dict[str, dict[str, Any]]:
    """Describe what each shift does to the selected events' number and sum of weights."""
    nominal = tally.totals.sums["all"]["sumw"]
    described = {}
    for name, totals in tally.totals.shifted.items():
        sumw = totals["sums"]["all"]["sumw"]
        described[name] = {
            "events_selected": totals["events_selected"],
            "events_unscored": totals["unscored"]["events"],
            "sumw": sumw,
            "change": sumw / nominal - 1 if nominal else None,
        }
    return described


def choices_of(tally: Tally) -> list[dict[str, str]]:
    """List the settings that followed the files, with their values and the reasons."""
    return [choice._asdict() for choice in sorted(tally.totals.choices)]


def _normalisation(tally: Tally) -> dict[str, Any] | None:
    """Describe a dataset's normalisation, if it has one."""
    scale = tally.scale
    if scale.normalisation is None:
        return None
    described = dataclasses.asdict(scale.normalisation)
    return described | {"luminosity": tally.scaling.luminosity, "scale": scale.factor}


def _section(analysis: type[AnyAnalysis], tally: Tally) -> dict[str, Any]:
    """Make the part of a summary that describes one dataset."""
    totals = tally.totals
    tables = analysis.tables(totals.sums, tally.scale.normalisation)
    if factor := tally.scale.factor:
        tables["yields"] = {
            name: {"value": factor * sums["sumw"], "error": factor * math.sqrt(sums["sumw2"])}
            for name, sums in totals.sums.items()
        }
    calibration = calibration_rows(totals.calibration)
    notes = [*notes_on_unscored(tally), *sorted(totals.notes), *notes_on_files(tally)]
    if miscalibration := describe_miscalibration(calibration):
        notes.append(miscalibration)
    return {
        "events_read": totals.events_read,
        "events_selected": totals.events_selected,
        "sums_of_weights": {
            "generator": totals.generator_sumw,
            "read": totals.cutflow["read"]["sumw"],
            "selected": {
                name: {key: sums[key] for key in ("sumw", "sumw2")}
                for name, sums in totals.sums.items()
            },
        },
        "normalisation": _normalisation(tally),
        "cutflow": totals.cutflow,
        "status": totals.status,
        "results": tables,
        "calibration": calibration,
        "shifted": _shifted(tally),
        "notes": notes,
        "choices": choices_of(tally),
        "sqrt_s": sorted(totals.sqrt_s),
        "level": totals.level,
        "inputs": tally.inputs,
        "skipped": tally.skipped,
    }


def summarise(
    analysis: type[AnyAnalysis],
    tallies: Sequence[Tally],
    provenance: Mapping[str, Any],
    of_datasets: Mapping[str, Mapping[str, Any]],
) -> dict[str, Any]:
    """Make a run's summary. Of each dataset's own provenance it gives only what differs."""
    sections = {}
    for tally in tallies:
        if tally.inputs:
            described = {**of_datasets[tally.name], **tally.totals.describe_models()}
            differences = {k: v for k, v in described.items() if v != provenance.get(k)}
            sections[tally.name] = _section(analysis, tally) | differences
    common = {**provenance, "hook": hook_with_files(provenance["hook"], tallies)}
    if "" in sections:  # its keys come first, and its values win
        return {"format_version": FORMAT_VERSION, **sections[""], **common, **sections[""]}
    return {
        "format_version": FORMAT_VERSION,
        "events_read": sum(section["events_read"] for section in sections.values()),
        "events_selected": sum(section["events_selected"] for section in sections.values()),
        "skipped": [entry for tally in tallies for entry in tally.skipped],
        "datasets": {
            name: {"folder": folder_name(name), **section} for name, section in sections.items()
        },
        **common,
    }
