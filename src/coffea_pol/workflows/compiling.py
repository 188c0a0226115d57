"""`coffea-pol compile`: filling the cache of kernels, by short runs of every process."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pol import registry
from coffea_pol.core.process import Process, Simulator
from coffea_pol.core.progress import tracked
from coffea_pol.storage import trees
from coffea_pol.workflows.run import run

_EVENTS = 300


def _in_double_precision(source: Path, target: Path) -> None:
    """Copy a file's events with the floats of an LHE file, for which kernels are compiled anew."""
    with uproot.open(source) as file:
        columns = file["Events"].arrays(how=dict)
    counters = {branch for branch in columns if f"{branch[1:]}_pt" in columns}
    batch = {}
    for name, values in columns.items():
        if name not in counters:
            is_float = ak.to_numpy(ak.ravel(values)).dtype == np.float32
            batch[name] = ak.values_astype(values, np.float64) if is_float else values
    with trees.create(target) as file:
        trees.write_tree(file, "Events", [batch])


def _runs(process: Process, simulator: Simulator, folder: Path) -> Iterator[tuple[Path, Any]]:
    """Simulate a few events, and yield each file with each of the process's settings."""
    single, double = (folder / f"{process.name}-{bits}.root" for bits in (32, 64))
    options: dict[str, Any] = {"events": _EVENTS}
    if "shower" in simulator.settings_type.model_fields:
        options["shower"] = False
    simulator.load()(single, **options)
    _in_double_precision(single, double)
    for settings in process.compiled_by:
        yield single, settings
        yield double, settings


def compile_kernels() -> None:
    """Compile the kernels of the runs of every process, and keep them for later processes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for process in tracked(list(registry.processes().values()), "Compiling"):
            if process.simulator is None:
                continue
            for sample, settings in _runs(process, process.simulator, folder):
                run(process.name, sample, folder / "out", overwrite=True, report=False, **settings)
