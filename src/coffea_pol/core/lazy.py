"""One way to run a function on eager, virtual and dask-awkward arrays."""

from collections.abc import Callable
from typing import Any

import awkward as ak


def _is_dask(array: Any) -> bool:
    """Tell whether an array is dask-awkward's, without importing that package."""
    return type(array).__module__.startswith("dask_awkward")


def on_partitions(function: Callable[..., ak.Array], *arrays: Any) -> Any:
    """Return `function(*arrays)`, lazily if they are dask-awkward arrays.

    dask-awkward first calls it on type tracers, to learn which columns it needs. So it must pass
    each column that it reads through `ak.typetracer.length_zero_if_typetracer`.
    """
    if not any(map(_is_dask, arrays)):
        return function(*arrays)
    import dask_awkward

    def traceable(*partitions: ak.Array) -> ak.Array:
        result = function(*partitions)
        if ak.backend(partitions[0]) != "typetracer":
            return result
        # The function made an empty array, and dask-awkward expects a type tracer back.
        tracer = result.layout.to_typetracer(forget_length=True)
        return ak.Array(tracer, behavior=result.behavior)

    return dask_awkward.map_partitions(traceable, *arrays, label="coffea-pol")
