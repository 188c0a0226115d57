"""From a chunk of events to the `Source` for its layout."""

from typing import Any

import awkward as ak

from coffea_pol.core.analysis import Objects, metadata_of
from coffea_pol.core.config import Settings
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.branches import Branches
from coffea_pol.inputs.column_map import read_column_map, recognise
from coffea_pol.inputs.nanoaod import FORMAT_VERSION, VERSION_BRANCH, NanoAOD
from coffea_pol.inputs.source import Source
from coffea_pol.inputs.table import Table

# In coffea's metadata: the user's name for a file that was converted before it was read.
ORIGINAL_FILENAME = "original_filename"


class Reader:
    """Reads the column map once, so that it travels with the job."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.column_map = read_column_map(settings.column_map) if settings.column_map else None

    def provenance(self) -> dict[str, Any]:
        layout = self.column_map
        return {"column_map": layout.model_dump(mode="json", exclude_none=True)} if layout else {}

    def open(self, events: ak.Array, objects: Objects) -> Source:
        if not isinstance(events, ak.Array) or not events.fields:
            raise InputError("events must be an awkward array of records, such as NanoEvents")
        metadata = metadata_of(events)
        origin = metadata.get(ORIGINAL_FILENAME) or metadata.get("filename") or "events"
        branches = Branches(events, origin)
        if layout := self.column_map or recognise(branches.__contains__):
            return Table(layout, branches, metadata, self._settings, objects)
        if VERSION_BRANCH in branches:
            version = branches.per_event(VERSION_BRANCH).max(initial=0)
            if version > FORMAT_VERSION:
                raise InputError(f"{origin}: has the format version {version}. Upgrade coffea-pol.")
        return NanoAOD(branches, metadata, self._settings, objects)
