"""A run's friend columns, read back beside their events in coffea."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from coffea.nanoevents.util import key_to_tuple

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns
from coffea_pol.core.errors import InputError, reading
from coffea_pol.core.objects import metadata_of
from coffea_pol.inputs.nanoaod import IDENTITY
from coffea_pol.running import friends
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.output_folder import listed_inputs
from coffea_pol.storage.outputs import SUMMARY

__all__ = ["attach"]
_FOR_EVERY_EVENT = ("sqrt_s",)


class _Origin(NamedTuple):
    """What is known of the file that the events are from."""

    rows: range
    uuid: str | None
    address: Address | None


def attach(events: ak.Array, where: str | Path) -> ak.Array:
    """Add a run's stored columns to the events that they were made from.

    The result is what the analysis's own `attach` would give. Call this before any cut.

    Args:
        events: Eager or virtual events: a whole file, or a range of its entries.
        where: A run's output folder or one friend file, as a path or an address.

    Returns:
        The same events, with a field for each set of columns in the friend, those of shifts too.

    Raises:
        InputError: if the friend is of another file, or the events were cut or reordered.

    Example:
        >>> from coffea.nanoevents import NanoEventsFactory
        >>> from coffea_pol import friends
        >>> from coffea_pol.workflows.run import run
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> _ = simulate_zz("zz.root", 200)
        >>> _ = run("zz", "zz.root", "out")
        >>> events = NanoEventsFactory.from_root({"zz.root": "Events"}).events()
        >>> len(friends.attach(events, "out").ZZPol.LL)
        200
    """
    if not isinstance(events, ak.Array):
        raise InputError("friends are read beside eager or virtual events, not dask-awkward's")
    origin = _origin_of(events)
    if len(origin.rows) != len(events):
        raise InputError(
            f"only {len(events)} of {len(origin.rows)} events are left. Attach friends before cuts."
        )
    address = Address.of(where)
    if not address.base_name.endswith((".root", ".parquet")):
        address = _find_friend(address, origin)
    address.require_file()
    with reading(address.name):
        provenance, entries, columns = _read(address, origin.rows)
    if (version := provenance["format_version"]) > friends.FORMAT_VERSION:
        raise InputError(f"{address.name}: has the format version {version}. Upgrade coffea-pol.")
    if cause := _mismatch(events, origin, provenance, entries, columns):
        raise InputError(
            f"{address.name}: is the friend of {provenance['input']}, not of these events: {cause}"
        )
    sets = [name.removesuffix("_status") for name in columns if name.endswith("_status")]
    owners = {column: friends.set_of(column, sets) for column in columns}
    for name in sets:
        members = {column: values for column, values in columns.items() if owners[column] == name}
        events = ak.with_field(events, _column_set(name, members).to_awkward(), name)
    return events


def _origin_of(events: ak.Array) -> _Origin:
    """Find out which file, and which of its entries, the events are from."""
    name = metadata_of(events).get("filename")
    if (factory := events.attrs.get("@events_factory")) is None:
        return _Origin(range(len(events)), None, Address.of(name) if name else None)
    # Only `Runner` puts these in the metadata; every factory has them in its key.
    state = factory.__getstate__()
    uuid, _, rows = key_to_tuple(state["partition_key"])
    handle = getattr(factory, "file_handle", None)
    name = name or getattr(getattr(handle, "file", handle), "file_path", None)
    address = Address.of(name) if isinstance(name, str | Path) else None
    start, stop = map(int, rows.split("-"))
    return _Origin(rows=range(start, stop), uuid=None if uuid == "None" else uuid, address=address)


@functools.lru_cache(maxsize=8)
def _inputs(summary: Address, stamp: Any) -> list[dict[str, Any]]:
    """Read a summary's inputs, once for each `stamp` of it."""
    with reading(summary.name), summary.stream() as file:
        return listed_inputs(json.load(file))


def _find_friend(folder: Address, origin: _Origin) -> Address:
    """Look the events' file up in a run's summary: by its UUID, its path, or else its name."""
    summary = folder.joined(SUMMARY)
    inputs = _inputs(summary, summary.stamp())
    here = origin.address
    same_file = [e for e in inputs if origin.uuid and e.get("uuid") == origin.uuid]
    same_path = [e for e in same_file or inputs if here and e["path"] == here.public]
    same_name = [e for e in inputs if here and Address.of(e["path"]).base_name == here.base_name]
    unknown = inputs if not (here or origin.uuid) else []
    matches = same_path or same_file[:1] or same_name or unknown
    if len(matches) != 1:
        whose = here.name if here else "these events. Name the friend file itself"
        raise InputError(
            f"{summary.name}: lists {'several' if matches else 'no'} friends for {whose}"
        )
    return folder.joined(matches[0]["friend"])


def _read(address: Address, rows: range) -> tuple[dict[str, Any], int, dict[str, Array]]:
    """Return a friend's provenance, its number of rows, and these rows of its columns."""
    not_a_friend = InputError(f"{address.name}: is not a friend file of coffea-pol")
    if not address.base_name.endswith(".parquet"):
        with address.open_root() as file:
            if friends.TREE not in file or friends.PROVENANCE not in file:
                raise not_a_friend
            tree = file[friends.TREE]
            columns = tree.arrays(entry_start=rows.start, entry_stop=rows.stop, library="np")
            return json.loads(file[friends.PROVENANCE]), tree.num_entries, columns
    from coffea_pol.inputs.parquet import ParquetTable

    with address.open_seekable() as source:
        table = ParquetTable(source, address.name)
        provenance = table.key_values.get(friends.PROVENANCE.encode())
        if not provenance:
            raise not_a_friend
        present = range(table.entries)[rows.start : rows.stop]
        columns = {name: table.column(name, present).to_numpy() for name in table.layout.names()}
        return json.loads(provenance), table.entries, columns


def _mismatch(
    events: ak.Array,
    origin: _Origin,
    provenance: Mapping[str, Any],
    entries: int,
    columns: Mapping[str, Array],
) -> str | None:
    """Say why this is not the events' friend, if it is not.

    Private samples often share event numbers, so those alone are the last resort.
    """
    uuid = provenance.get("input_uuid")
    name = Address.of(provenance["input"]).base_name
    if uuid and origin.uuid:
        if uuid != origin.uuid:
            return "their file has another UUID"
    elif origin.address and origin.address.base_name != name:
        return f"they are from {origin.address.name}"
    known = origin.uuid or origin.address or "@events_factory" in events.attrs
    if entries < origin.rows.stop or (entries != len(events) and not known):
        return f"it has {entries} rows, and {origin.rows.stop} are needed"
    shared = [name for name in IDENTITY if name in columns and name in events.fields]
    for name in shared:
        if not np.array_equal(columns[name], ak.to_numpy(events[name]).astype(columns[name].dtype)):
            return f"{name} differs, or the events were reordered"
    return None if shared or origin.uuid or origin.address else "nothing shows whose they are"


def _column_set(name: str, columns: Mapping[str, Array]) -> Columns:
    """Make a set from its columns, which start with its name, and drop their fill values."""
    members = {column.removeprefix(f"{name}_"): values for column, values in columns.items()}
    status = members.pop("status")
    always = {key: members.pop(key) for key in _FOR_EVERY_EVENT if key in members}
    return Columns(status, {key: values[status == 0] for key, values in members.items()}, always)
