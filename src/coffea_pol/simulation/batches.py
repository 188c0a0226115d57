"""Simulated events in batches, each event with a number of its own."""

from collections.abc import Callable, Iterator

import numpy as np

from coffea_pol.core.progress import tracked
from coffea_pol.simulation.settings import SimulationSettings
from coffea_pol.storage.trees import Batch


def numbered_batches(
    settings: SimulationSettings, make: Callable[[int], Batch], batch_size: int
) -> Iterator[Batch]:
    """Yield the branches that `make(count)` gives, with the run, block and event numbers.

    The luminosity block follows from the seed, so that files with other seeds share no event.
    """
    for start in tracked(range(0, settings.events, batch_size), "Simulating"):
        count = min(batch_size, settings.events - start)
        yield {
            "run": np.ones(count, np.uint32),
            "luminosityBlock": np.full(count, settings.seed + 1, np.uint32),
            "event": np.arange(start + 1, start + count + 1, dtype=np.uint64),
            **make(count),
        }
