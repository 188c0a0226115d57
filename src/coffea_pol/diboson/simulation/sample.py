"""Writing simulated events of two bosons as a NanoAOD-like file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from coffea_pol.diboson.simulation.settings import PairSimulationSettings
from coffea_pol.inputs.nanoaod_writer import write_nanoaod
from coffea_pol.simulation.batches import numbered_batches
from coffea_pol.storage.staging import new_file
from coffea_pol.storage.trees import Batch

_BATCH_SIZE = 100_000
SettingsT = TypeVar("SettingsT", bound=PairSimulationSettings)


class EventMaker(Protocol):
    """Makes a sample's events."""

    def cross_section(self) -> tuple[float, float]:
        """Return the sample's cross section and its error, in pb."""

    def batch(self, count: int) -> Batch:
        """Generate this many events, and return their branches."""


def write_sample(
    path: Path,
    settings: SettingsT,
    maker_type: Callable[[SettingsT, np.random.Generator], EventMaker],
    marks: Sequence[str],
    overwrite: bool,
) -> dict[str, float]:
    """Write the events with these marks, and return the cross section in fb, with its error."""
    with new_file(path, overwrite=overwrite) as temporary:
        maker = maker_type(settings, np.random.default_rng(settings.seed))
        batches = numbered_batches(settings, maker.batch, _BATCH_SIZE)
        write_nanoaod(temporary, batches, settings.sqrt_s, maker.cross_section, marks)
    value, error = maker.cross_section()
    return {"value": 1e3 * value, "error": 1e3 * error}
