"""Reading the selected events of files, with their labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.running.samples import in_order, listing, process
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.training.data import Labelled
from coffea_pol.zz.training.labelled import LabelledEvents, LabelledEventsCollector
from coffea_pol.zz.truth import ORIGINS


def labelled_options(options: Mapping[str, Any]) -> tuple[RunOptions, dict[str, Any]]:
    how, settings = split_options(RunOptions, {"labels": "truth", **options}, ZZAnalysis)
    if settings["labels"] == "model":
        raise ConfigError("labels: a model is not its own truth. Choose truth, or name the source.")
    return how, settings


def process_labelled(
    processor: AnalysisProcessor, paths: Sequence[Path], how: RunOptions
) -> dict[str, Any]:
    """For ZZ, whose `labels` must have one origin."""
    totals = process(processor, paths, how)
    if len(totals["labels"]) > 1:
        found = " and ".join(sorted(totals["labels"]))
        raise InputError(
            f"{listing(paths)}: the files give the labels {found}. Choose with --labels."
        )
    return {**totals, "labels": min(totals["labels"])}


def read_labelled(paths: Sequence[Path], options: Mapping[str, Any]) -> Labelled:
    how, settings = labelled_options(options)
    totals = process_labelled(
        AnalysisProcessor(ZZAnalysis, collector=LabelledEventsCollector(), **settings), paths, how
    )
    origin = f"{listing(paths)}, labelled by {ORIGINS[totals['labels']]}"
    return Labelled(LabelledEvents.joined(in_order(totals)), totals["level"], origin)
