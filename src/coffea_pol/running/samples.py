"""The files of one sample whose truth is known, run through a processor."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.running.datasets import Dataset, InputFile
from coffea_pol.running.executors import open_workers
from coffea_pol.running.loop import run_files
from coffea_pol.running.options import FilesetOptions, RunOptions
from coffea_pol.running.plan import SampleToRun
from coffea_pol.running.results import notes_on_unscored
from coffea_pol.running.scaling import Scaling
from coffea_pol.storage.addresses import Address, checked

logger = logging.getLogger(__name__)


def process(
    processor: AnalysisProcessor, paths: Sequence[Path], options: RunOptions
) -> dict[str, Any]:
    """Return the processor's totals, with the sample's `normalisation` and its one `level`."""
    files = tuple(InputFile(address, options.tree) for address in checked(paths))
    sample = SampleToRun(Dataset(name="", files=files, scaling=options.part(Scaling)), processor)
    with open_workers(options) as workers:
        (tally,) = run_files([sample], FilesetOptions.parse(dict(options)), workers)
    for note in (*notes_on_unscored(tally), *tally.scale.notes):
        logger.warning("%s: %s", listing(paths), note)
    of_sample = {"normalisation": tally.scale.normalisation, "level": tally.totals.level}
    return tally.totals.to_dict() | of_sample


def listing(paths: Sequence[Path]) -> str:
    """Name a sample's files in a few words."""
    first = Address.of(paths[0]).base_name
    return f"{first} and {len(paths) - 1} more files" if len(paths) > 1 else first


def in_order(totals: Mapping[str, Any]) -> list[Any]:
    """Return the collected `events`, in the order of the files and their chunks."""
    parts = [part for (part,) in totals["events"].values()]
    return [part for part in parts if len(part)] or parts[:1]
