"""The files of one sample whose truth is known, run through a processor."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.progress import say
from coffea_pol.running.campaign import Sample, Store, process_samples
from coffea_pol.running.datasets import Dataset, InputFile, Scaling
from coffea_pol.running.executors import open_pool
from coffea_pol.running.options import FilesetOptions, RunOptions, split_options
from coffea_pol.running.results import notes_on_unscored
from coffea_pol.storage.addresses import Address, checked
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.ttbar.training.jet_choice_data import Paired
from coffea_pol.ttbar.training.labelled import PairedEvents, PairedEventsCollector
from coffea_pol.zz.analysis import ZZAnalysis
from coffea_pol.zz.training.data import Labelled
from coffea_pol.zz.training.labelled import LabelledEvents, LabelledEventsCollector
from coffea_pol.zz.truth import ORIGINS


def labelled_options(options: Mapping[str, Any]) -> tuple[RunOptions, dict[str, Any]]:
    how, settings = split_options(RunOptions, {"labels": "truth", **options}, ZZAnalysis)
    if settings["labels"] == "model":
        raise ConfigError("labels: a model is not its own truth. Choose truth, or name the source.")
    return how, settings


def process(processor: AnalysisProcessor, paths: Sequence[Path], how: RunOptions) -> dict[str, Any]:
    """The processor's totals, with the sample's `normalisation` and its one `level`."""
    files = tuple(InputFile(address, how.tree) for address in checked(paths))
    sample = Sample(Dataset("", files, how.part(Scaling)), processor)
    with open_pool(how) as pool:
        (tally,) = process_samples([sample], FilesetOptions.parse(dict(how)), Store(), pool)
    for note in (*notes_on_unscored(tally), *tally.scale.notes):
        say(f"{listing(paths)}: {note}")
    found = {"normalisation": tally.scale.normalisation, "level": min(tally.totals["level"])}
    return tally.totals | found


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


def listing(paths: Sequence[Path]) -> str:
    return Address.of(paths[0]).base_name + (
        f" and {len(paths) - 1} more files" if len(paths) > 1 else ""
    )


def _in_order(totals: Mapping[str, Any]) -> list[Any]:
    """Totals are added in the order of the files and their chunks."""
    parts = [part for (part,) in totals["events"].values()]
    return [part for part in parts if len(part)] or parts[:1]


def read_labelled(paths: Sequence[Path], options: Mapping[str, Any]) -> Labelled:
    how, settings = labelled_options(options)
    totals = process_labelled(
        AnalysisProcessor(ZZAnalysis, collector=LabelledEventsCollector(), **settings), paths, how
    )
    origin = f"{listing(paths)}, labelled by {ORIGINS[totals['labels']]}"
    return Labelled(LabelledEvents.joined(_in_order(totals)), totals["level"], origin)


def read_paired(paths: Sequence[Path], options: Mapping[str, Any]) -> Paired:
    # The model only decides which events are in range, and the quickest will do.
    how, settings = split_options(RunOptions, {"model": "smeared", **options}, TTbarAnalysis)
    totals = process(
        AnalysisProcessor(TTbarAnalysis, collector=PairedEventsCollector(), **settings), paths, how
    )
    events = PairedEvents.joined(_in_order(totals))
    return Paired(events, totals["level"], listing(paths), frozenset(totals["taggers"]))
