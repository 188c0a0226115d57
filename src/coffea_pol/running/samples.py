"""The files of one sample whose truth is known, run through a processor."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.core.progress import say
from coffea_pol.running.campaign import Sample, Store, process_samples
from coffea_pol.running.datasets import Dataset, InputFile, Scaling
from coffea_pol.running.executors import open_pool
from coffea_pol.running.options import FilesetOptions, RunOptions
from coffea_pol.running.results import notes_on_unscored
from coffea_pol.storage.addresses import Address, checked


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


def listing(paths: Sequence[Path]) -> str:
    return Address.of(paths[0]).base_name + (
        f" and {len(paths) - 1} more files" if len(paths) > 1 else ""
    )


def in_order(totals: Mapping[str, Any]) -> list[Any]:
    """Totals are added in the order of the files and their chunks."""
    parts = [part for (part,) in totals["events"].values()]
    return [part for part in parts if len(part)] or parts[:1]
