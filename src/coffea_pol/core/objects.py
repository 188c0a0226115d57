"""Events, and the objects that a user gives beside them."""

from collections.abc import Callable, Mapping
from typing import Any

import awkward as ak

from coffea_pol.core.lazy import on_partitions

# An awkward array of records, or the `Branches` of an open tree.
Events = Any
# The user's own objects, by these names. One hook serves every analysis, which takes what it needs.
Objects = Mapping[str, ak.Array]
OBJECT_NAMES = ("electrons", "muons", "jets", "met", "mask", "weights", "columns")
# What `weights` is among the objects if it came as coffea's `Weights`.
WHOLE_WEIGHTS = "whole_weights"
# Processors add this field to the file's collections, so that a hook may filter or sort them.
SOURCE_INDEX = "source_index"


def as_arrays(objects: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the objects that are None, and unpack a coffea `Weights` as the whole event weight."""
    arrays = {name: value for name, value in objects.items() if value is not None}
    if hasattr(arrays.get("weights"), "weightStatistics"):
        arrays[WHOLE_WEIGHTS] = arrays.pop("weights").weight()
    return arrays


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
