"""The processes that the commands know: our own, and those that other packages declare."""

import dataclasses
from importlib import metadata

from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.process import Process
from coffea_pol.ttbar.process import PROCESS as TTBAR
from coffea_pol.wz.process import PROCESS as WZ
from coffea_pol.zz.process import PROCESS as ZZ

ENTRY_POINT_GROUP = "coffea_pol.processes"
# The process of a `templates` configuration that names none.
DEFAULT_FOR_TEMPLATES = ZZ.name


def _with_recipes(process: Process, recipes: str) -> Process:
    """Add a study's recipes, which the process itself may not know of."""
    return dataclasses.replace(process, recipes=(*process.recipes, recipes))


_BUILT_IN = (
    _with_recipes(ZZ, "coffea_pol.studies.zz_paper.recipes:ARCHITECTURES"),
    WZ,
    _with_recipes(TTBAR, "coffea_pol.studies.ttbar_paper.recipes:ARCHITECTURES"),
)


def processes() -> dict[str, Process]:
    """Return every process by its name. Another package adds one through an entry point."""
    known = {process.name: process for process in _BUILT_IN}
    for entry_point in metadata.entry_points(group=ENTRY_POINT_GROUP):
        origin = f"the entry point {entry_point.name} = {entry_point.value}"
        try:
            process = entry_point.load()
        except (ImportError, AttributeError) as error:
            raise ConfigError(f"{origin}: cannot be loaded ({error})") from error
        if not isinstance(process, Process):
            raise ConfigError(f"{origin}: is not a coffea_pol.core.process.Process")
        if process.name in known:
            raise ConfigError(f"{origin}: there is already a process named {process.name}")
        known[process.name] = process
    return known


def process_named(name: str) -> Process:
    """Return one process, or raise an InputError that lists those that there are."""
    known = processes()
    if name not in known:
        raise InputError(f"there is no analysis {name!r}, only {', '.join(known)}")
    return known[name]
