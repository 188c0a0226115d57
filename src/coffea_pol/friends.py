"""A run's friend columns, read back beside their events in coffea."""

import contextlib
import functools
import json
import posixpath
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
from coffea_pol.running.output_folder import listed_inputs
from coffea_pol.storage.addresses import Address
from coffea_pol.storage.outputs import SUMMARY

__all__ = ["attach"]
_FOR_EVERY_EVENT = ("sqrt_s",)


class _Origin(NamedTuple):
    """What is known of the file that the events are from."""

    rows: range
    uuid: str | None
    address: Address | None


def attach(events: ak.Array, where: str | Path) -> ak.Array:
    """The same events, with the columns that `zz.attach` or `ttbar.attach` would add.

    `where` is a run's output folder or one friend file, as a path or an address. Call this before
    any cut. The friend of another file is refused.
    """
    if not isinstance(events, ak.Array):
        raise InputError("friends are read beside eager or virtual events, not dask-awkward's")
    origin = _origin_of(events)
    if len(origin.rows) != len(events):
        raise InputError(
            f"only {len(events)} of {len(origin.rows)} events are left. Attach friends before cuts."
        )
    is_friend = Address.of(where).base_name.endswith((".root", ".parquet"))
    address = Address.of(where) if is_friend else _find(str(where), origin)
    address.require_file()
    with reading(address.name):
        provenance, entries, columns = _read(address, origin.rows)
    if (version := provenance["format_version"]) > friends.FORMAT_VERSION:
        raise InputError(f"{address.name}: has the format version {version}. Upgrade coffea-pol.")
    if cause := _mismatch(events, origin, provenance, entries, columns):
        raise InputError(
            f"{address.name}: is the friend of {provenance['input']}, not of these events: {cause}"
        )
    for name in [name.removesuffix("_status") for name in columns if name.endswith("_status")]:
        events = ak.with_field(events, _column_set(name, columns).to_awkward(), name)
    return events


def _origin_of(events: ak.Array) -> _Origin:
    name = metadata_of(events).get("filename")
    if (factory := events.attrs.get("@events_factory")) is None:
        return _Origin(range(len(events)), None, Address.of(name) if name else None)
    # Only `Runner` puts these in the metadata; every factory has them in its key.
    state = factory.__getstate__()
    uuid, _, rows = key_to_tuple(state["partition_key"])
    handle = getattr(factory, "file_handle", None)
    name = name or getattr(getattr(handle, "file", handle), "file_path", None)
    address = Address.of(name) if isinstance(name, str | Path) else None
    return _Origin(range(*map(int, rows.split("-"))), None if uuid == "None" else uuid, address)


@functools.lru_cache(maxsize=8)
def _inputs(summary: Address, stamp: Any) -> list[dict[str, Any]]:
    with reading(summary.name), summary.stream() as file:
        return listed_inputs(json.load(file))


def _within(folder: str, name: str) -> Address:
    base, mark, query = folder.partition("?") if Address.of(folder).scheme else (folder, "", "")
    return Address.of(posixpath.join(base, name) + mark + query)


def _find(folder: str, origin: _Origin) -> Address:
    summary = _within(folder, SUMMARY)
    inputs = _inputs(summary, summary.stamp())
    here = origin.address
    same_file = [e for e in inputs if origin.uuid and e.get("uuid") == origin.uuid]
    same_path = [e for e in same_file or inputs if here and e["path"] == here.public]
    same_name = [e for e in inputs if here and Address.of(e["path"]).base_name == here.base_name]
    unknown = inputs if not (here or origin.uuid) else []
    found = same_path or same_file[:1] or same_name or unknown
    if len(found) != 1:
        whose = here.name if here else "these events. Name the friend file itself"
        raise InputError(
            f"{summary.name}: lists {'several' if found else 'no'} friends for {whose}"
        )
    return _within(folder, found[0]["friend"])


def _read(address: Address, rows: range) -> tuple[dict[str, Any], int, dict[str, Array]]:
    if not address.base_name.endswith(".parquet"):
        with address.open_root() as file:
            if friends.TREE not in file or friends.PROVENANCE not in file:
                raise InputError(f"{address.name}: is not a friend file of coffea-pol")
            tree = file[friends.TREE]
            columns = tree.arrays(entry_start=rows.start, entry_stop=rows.stop, library="np")
            return json.loads(file[friends.PROVENANCE]), tree.num_entries, columns
    import pyarrow.parquet as pq

    from coffea_pol.inputs.parquet import tables

    with contextlib.ExitStack() as stack:
        opener = address.filesystem(60) if address.scheme else None
        source = opener[0].open(opener[1]) if opener else address.stream()
        table = pq.ParquetFile(stack.enter_context(source))
        if not (provenance := (table.metadata.metadata or {}).get(friends.PROVENANCE.encode())):
            raise InputError(f"{address.name}: is not a friend file of coffea-pol")
        entries = table.metadata.num_rows
        found = ak.concatenate(
            list(tables(table, range(entries)[rows.start : rows.stop], None, ""))
        )
        columns = {name: ak.to_numpy(found[name], allow_missing=False) for name in found.fields}
        return json.loads(provenance), entries, columns


def _mismatch(
    events: ak.Array,
    origin: _Origin,
    provenance: Mapping[str, Any],
    entries: int,
    columns: Mapping[str, Array],
) -> str | None:
    """Private samples often share event numbers, so those alone are the last resort."""
    uuid, name = provenance.get("input_uuid"), Address.of(provenance["input"]).base_name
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
    prefix = f"{name}_"
    own = {k.removeprefix(prefix): v for k, v in columns.items() if k.startswith(prefix)}
    status = own.pop("status")
    always = {key: own.pop(key) for key in _FOR_EVERY_EVENT if key in own}
    return Columns(status, {key: values[status == 0] for key, values in own.items()}, always)
