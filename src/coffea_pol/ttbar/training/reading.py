"""Reading the selected events of files, with their true pairing."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.running.samples import in_order, listing, process
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.ttbar.training.jet_choice_data import Paired
from coffea_pol.ttbar.training.labelled import PairedEvents, PairedEventsCollector


def read_paired(paths: Sequence[Path], options: Mapping[str, Any]) -> Paired:
    # The model only decides which events are in range, and the quickest will do.
    how, settings = split_options(RunOptions, {"model": "smeared", **options}, TTbarAnalysis)
    totals = process(
        AnalysisProcessor(TTbarAnalysis, collector=PairedEventsCollector(), **settings), paths, how
    )
    events = PairedEvents.joined(in_order(totals))
    return Paired(events, totals["level"], listing(paths), frozenset(totals["taggers"]))
