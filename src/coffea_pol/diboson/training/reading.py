"""Reading the selected events of files, with their labels."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.analysis import AnyAnalysis
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.diboson.analysis import PairEvaluation
from coffea_pol.diboson.training.labelled import LabelledEventsCollector, LabelledSample, RowsT
from coffea_pol.diboson.truth import ORIGINS
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.running.samples import in_order, listing, process


def labelled_options(
    analysis_type: type[AnyAnalysis], options: Mapping[str, Any]
) -> tuple[RunOptions, dict[str, Any]]:
    """Split a call's keywords into the run's options and settings that give true labels."""
    run_options, settings = split_options(RunOptions, {"labels": "truth", **options}, analysis_type)
    if settings["labels"] == "model":
        raise ConfigError("labels: a model is not its own truth. Choose truth, or name the source.")
    if settings.get("higher_orders"):
        raise ConfigError(
            "higher_orders: models are trained and compared without these corrections, which "
            "would otherwise count twice in templates. Leave it out."
        )
    return run_options, settings


def process_labelled(
    processor: AnalysisProcessor, paths: Sequence[Path], run_options: RunOptions
) -> dict[str, Any]:
    """Process a sample, and return its totals with the one origin of its `labels`."""
    totals = process(processor, paths, run_options)
    origins = sorted(totals["labels"])
    if len(origins) > 1:
        raise InputError(
            f"{listing(paths)}: the files give the labels {' and '.join(origins)}. "
            "Choose with --labels."
        )
    return {**totals, "labels": origins[0]}


def read_sample(
    analysis_type: type[AnyAnalysis],
    events_of: Callable[[PairEvaluation], RowsT],
    paths: Sequence[Path],
    options: Mapping[str, Any],
) -> LabelledSample[RowsT]:
    """Read into memory the labelled events that `events_of` finds in each chunk."""
    run_options, settings = labelled_options(analysis_type, options)
    collector = LabelledEventsCollector(events_of)
    processor = AnalysisProcessor(analysis_type, collector=collector, **settings)
    totals = process_labelled(processor, paths, run_options)
    parts = in_order(totals)
    return LabelledSample(
        events=parts[0].joined(parts),
        level=totals["level"],
        origin=f"{listing(paths)}, labelled by {ORIGINS[totals['labels']]}",
    )
