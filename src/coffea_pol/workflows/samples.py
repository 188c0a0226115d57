"""The files of one sample whose truth is known, run through a processor."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.learning.jet_choice_data import Paired
from coffea_pol.learning.zz_data import Labelled
from coffea_pol.running.executors import executor
from coffea_pol.running.files import check_paths
from coffea_pol.running.job import Job, open_inputs
from coffea_pol.running.normalisation import normalisation_of
from coffea_pol.running.options import RunOptions, processor_options
from coffea_pol.running.staging import scratch_folder
from coffea_pol.ttbar.labelled import PairedEvents, PairedEventsProcessor
from coffea_pol.zz.analysis import ORIGINS
from coffea_pol.zz.labelled import LabelledEvents, LabelledEventsProcessor


def labelled_options(options: Mapping[str, Any]) -> tuple[RunOptions, dict[str, Any]]:
    how, settings = processor_options({"labels": "truth", **options})
    if settings["labels"] == "model":
        raise ConfigError("labels: a model is not its own truth. Choose truth, or name the source.")
    return how, settings


def process(
    processor: AnalysisProcessor, paths: Sequence[Path], how: RunOptions, workspace: Path
) -> dict[str, Any]:
    """The processor's totals, with the sample's `normalisation` and its one `level`."""
    check_paths(paths)
    with scratch_folder(workspace) as scratch:
        inputs = open_inputs(processor, paths, how.tree, scratch)
        job = Job(processor, inputs)
        with executor(how.executor, how.workers) as running:
            totals, _ = job.run(running, how.chunk_size, None)
        totals["normalisation"] = normalisation_of(inputs, totals, how.generated_events)
    return {**totals, "level": min(totals["level"])}


def process_labelled(
    processor: AnalysisProcessor, paths: Sequence[Path], how: RunOptions, workspace: Path
) -> dict[str, Any]:
    """For ZZ, whose `labels` must have one origin."""
    totals = process(processor, paths, how, workspace)
    if len(totals["labels"]) > 1:
        found = " and ".join(sorted(totals["labels"]))
        raise InputError(
            f"{listing(paths)}: the files give the labels {found}. Choose with --labels."
        )
    return {**totals, "labels": min(totals["labels"])}


def listing(paths: Sequence[Path]) -> str:
    return paths[0].name + (f" and {len(paths) - 1} more files" if len(paths) > 1 else "")


def _in_order(totals: Mapping[str, Any], paths: Sequence[Path]) -> list[Any]:
    """In the order of the files, however they were chunked."""
    order = {str(path): number for number, path in enumerate(paths)}
    chunks = sorted(totals["events"].items(), key=lambda item: (order[item[0][0]], item[0][1]))
    parts = [part for _, (part,) in chunks]
    return [part for part in parts if len(part)] or parts[:1]


def read_labelled(paths: Sequence[Path], options: Mapping[str, Any], workspace: Path) -> Labelled:
    how, settings = labelled_options(options)
    totals = process_labelled(LabelledEventsProcessor(**settings), paths, how, workspace)
    origin = f"{listing(paths)}, labelled by {ORIGINS[totals['labels']]}"
    return Labelled(LabelledEvents.joined(_in_order(totals, paths)), totals["level"], origin)


def read_paired(paths: Sequence[Path], options: Mapping[str, Any], workspace: Path) -> Paired:
    # The model only decides which events are in range, and the quickest will do.
    how, settings = processor_options({"model": "smeared", **options})
    totals = process(PairedEventsProcessor(**settings), paths, how, workspace)
    return Paired(PairedEvents.joined(_in_order(totals, paths)), totals["level"], listing(paths))
