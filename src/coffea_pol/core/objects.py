"""Events, and the objects that a user gives beside them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import awkward as ak

from coffea_pol.core.lazy import on_partitions

# An awkward array of records, or the `Branches` of an open tree.
Events = Any
# The user's own objects, by these names. One hook serves every analysis, which takes what it needs.
Objects = Mapping[str, ak.Array]
OBJECT_NAMES = (
    "electrons",
    "muons",
    "leptons",
    "candidate",
    "jets",
    "met",
    "mask",
    "weights",
    "columns",
)
# What `weights` is among the objects if it came as coffea's `Weights`.
WHOLE_WEIGHTS = "whole_weights"
# Processors add this field to the file's collections, so that a hook may filter or sort them.
SOURCE_INDEX = "source_index"


def as_arrays(objects: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the objects that are None, and make each of the others one array.

    A coffea `Weights` is unpacked as the whole event weight. A `candidate` or `leptons` that came
    as several arrays, one for each member or flavour, is joined into lists.
    """
    arrays = {name: value for name, value in objects.items() if value is not None}
    if hasattr(arrays.get("weights"), "weightStatistics"):
        arrays[WHOLE_WEIGHTS] = arrays.pop("weights").weight()
    for name in ("candidate", "leptons"):
        members = arrays.get(name)
        if isinstance(members, list | tuple) and members and all(map(_is_array, members)):
            arrays[name] = _joined(members)
    return arrays


def _is_array(value: Any) -> bool:
    """Tell an awkward or dask-awkward array from Python's own lists."""
    return hasattr(value, "fields") and hasattr(value, "ndim")


def _joined(members: Sequence[Any]) -> Any:
    """Join arrays of one object for each event, or of lists, into one list for each event."""
    lists = [member if member.ndim > 1 else member[:, None] for member in members]
    return ak.concatenate(lists, axis=1)


def with_objects(
    function: Callable[[ak.Array, Objects], ak.Array], events: Any, objects: Mapping[str, Any]
) -> Any:
    """Call a function on eager, virtual or dask-awkward events, with the objects that are set."""
    names = [name for name, value in objects.items() if value is not None]

    def on_chunk(chunk: ak.Array, *arrays: ak.Array) -> ak.Array:
        return function(chunk, dict(zip(names, arrays, strict=True)))

    return on_partitions(on_chunk, events, *(objects[name] for name in names))


def metadata_of(events: ak.Array) -> Mapping[str, Any]:
    """Return what coffea knows of the events' file and dataset."""
    return events.layout.purelist_parameter("metadata") or {}
