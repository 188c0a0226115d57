"""From a chunk of events to the `Source` for its layout."""

from typing import Any

from coffea_pol.core.errors import InputError
from coffea_pol.core.objects import Events, Objects
from coffea_pol.core.settings import Settings
from coffea_pol.inputs.branches import ArrayBranches, Branches
from coffea_pol.inputs.column_map import read_column_map, recognise
from coffea_pol.inputs.delphes import Delphes, is_delphes
from coffea_pol.inputs.nanoaod import FORMAT_VERSION, VERSION_BRANCH, NanoAOD
from coffea_pol.inputs.outreach import Outreach, is_outreach
from coffea_pol.inputs.source import Source
from coffea_pol.inputs.table import Table

_NAMES = {NanoAOD: "NanoAOD", Outreach: "a CMS outreach file", Delphes: "a Delphes file"}


class Reader:
    """Reads the column map once, so that it travels with the job."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.column_map = read_column_map(settings.column_map) if settings.column_map else None

    def provenance(self) -> dict[str, Any]:
        layout = self.column_map
        return {"column_map": layout.model_dump(mode="json", exclude_none=True)} if layout else {}

    def format_of(self, branches: Branches) -> type[Source]:
        """Tell the kind of input from the column map, or else from the names of the branches."""
        if self.column_map:
            return Table
        if is_delphes(branches):
            return Delphes
        if recognise(branches.__contains__):
            return Table
        return Outreach if is_outreach(branches) else NanoAOD

    def open(self, events: Events, objects: Objects) -> Source:
        branches = events if isinstance(events, Branches) else ArrayBranches(events)
        if self.column_map:
            return Table(self.column_map, branches, self._settings, objects)
        kind = self.format_of(branches)
        layout = recognise(branches.__contains__) if kind is Table else None
        name = layout.name if layout else _NAMES[kind]
        branches.advice = f"It was read as {name}. If it is not, describe it with --column-map."
        if layout:
            return Table(layout, branches, self._settings, objects)
        if VERSION_BRANCH in branches:
            version = branches.per_event(VERSION_BRANCH).max(initial=0)
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{branches.origin}: has the format version {version}. Upgrade coffea-pol."
                )
        return kind(branches, self._settings, objects)
