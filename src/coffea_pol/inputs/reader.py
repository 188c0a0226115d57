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
from coffea_pol.inputs.table import FlatTable

_FORMAT_NAMES = {NanoAOD: "NanoAOD", Outreach: "a CMS outreach file", Delphes: "a Delphes file"}


class Reader:
    """Opens chunks of events, of any format, under one analysis's settings.

    It reads the column map once, so that the map travels with the job.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.column_map = read_column_map(settings.column_map) if settings.column_map else None

    def provenance(self) -> dict[str, Any]:
        """Describe the user's column map for the summary, if there is one."""
        if self.column_map is None:
            return {}
        return {"column_map": self.column_map.model_dump(mode="json", exclude_none=True)}

    def format_of(self, branches: Branches) -> type[Source]:
        """Tell the kind of input from the column map, or else from the names of the branches."""
        if self.column_map:
            return FlatTable
        if is_delphes(branches):
            return Delphes
        if recognise(branches.__contains__):
            return FlatTable
        return Outreach if is_outreach(branches) else NanoAOD

    def open(self, events: Events, objects: Objects) -> Source:
        """Open a chunk in its format, with the user's own objects."""
        branches = events if isinstance(events, Branches) else ArrayBranches(events)
        if self.column_map:
            return FlatTable(self.column_map, branches, self._settings, objects)
        source_type = self.format_of(branches)
        layout = recognise(branches.__contains__) if source_type is FlatTable else None
        name = layout.name if layout else _FORMAT_NAMES[source_type]
        branches.advice = f"It was read as {name}. If it is not, describe it with --column-map."
        if layout:
            return FlatTable(layout, branches, self._settings, objects)
        _require_known_version(branches)
        return source_type(branches, self._settings, objects)


def _require_known_version(branches: Branches) -> None:
    """Refuse a file that a later release of this package wrote in a newer format."""
    if VERSION_BRANCH not in branches:
        return
    version = branches.per_event(VERSION_BRANCH).max(initial=0)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{branches.origin}: has the format version {version}. Upgrade coffea-pol."
        )
