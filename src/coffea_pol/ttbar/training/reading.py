"""Reading the selected events of files, with their true pairing."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.running.samples import in_order, listing, process
from coffea_pol.ttbar.analysis import TTbarAnalysis
from coffea_pol.ttbar.training.labelled import (
    PairedEvents,
    PairedEventsCollector,
    PairedSample,
    ValidRange,
)


def read_paired(
    paths: Sequence[Path], options: Mapping[str, Any], valid_range: ValidRange | None = None
) -> PairedSample:
    """Read into memory the selected events, with their true pairing and tops.

    Without a `valid_range`, that of the models for partons decides which are kept.
    """
    # The run's own scores are not used. Its model only says which events it finds out of range.
    options = {"model": "default" if valid_range else "smeared", "tops": False, **options}
    run_options, settings = split_options(RunOptions, options, TTbarAnalysis)
    processor = AnalysisProcessor(
        TTbarAnalysis, collector=PairedEventsCollector(valid_range), **settings
    )
    totals = process(processor, paths, run_options)
    return PairedSample(
        events=PairedEvents.joined(in_order(totals)),
        level=totals["level"],
        origin=listing(paths),
        taggers=frozenset(totals["taggers"]),
    )
