"""Columns by their flat branch names, whichever coffea schema holds them."""

import difflib
from collections.abc import Iterable

import awkward as ak
import numpy as np

from coffea_pol.core.errors import InputError
from coffea_pol.core.kinematics import Array


def concrete(array: ak.Array) -> ak.Array:
    """Under dask-awkward's tracing, mark the column as needed and give an empty one."""
    return ak.typetracer.length_zero_if_typetracer(array)


def numbers(array: ak.Array, what: str) -> Array:
    """One number for each entry. None becomes NaN."""
    if array.ndim != 1 or array.fields:
        raise InputError(f"{what} must hold one number for each entry, not {array.type.content}")
    values = ak.to_numpy(array)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold numbers, not {array.type.content}")
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(float), np.nan)
    return np.ma.getdata(values)


class Branches:
    """Remembers what was read and looked for, so that a job can open only those branches."""

    def __init__(self, events: ak.Array, origin: str) -> None:
        self.origin = origin
        self.count = 0 if ak.backend(events) == "typetracer" else len(events)
        self.read: set[str] = set()
        self.found: set[str] = set()
        self._events = events
        self._fields = frozenset(events.fields)
        self._groups: dict[str, ak.Array] = {}

    def _group(self, name: str) -> ak.Array:
        if name not in self._groups:
            self._groups[name] = self._events[name]
        return self._groups[name]

    def _locate(self, name: str) -> tuple[ak.Array, str] | None:
        if name in self._fields:
            return self._events, name
        group, _, field = name.partition("_")
        if group in self._fields and field in self._group(group).fields:
            return self._group(group), field
        return None

    def __contains__(self, name: str) -> bool:
        if self._locate(name) is None:
            return False
        self.found.add(name)
        return True

    def names(self) -> list[str]:
        return [
            name
            for group in self._events.fields
            for name in [f"{group}_{field}" for field in self._group(group).fields] or [group]
        ]

    def missing(self, name: str, advice: str = "") -> InputError:
        near = difflib.get_close_matches(name, self.names(), n=3, cutoff=0.8)
        hint = f" (it has {', '.join(near)})" if near else ""
        return InputError(f"{self.origin}: no branch {name}{hint}. {advice}".strip())

    def __getitem__(self, name: str) -> ak.Array:
        place = self._locate(name)
        if place is None:
            raise self.missing(name)
        self.read.add(name)
        return concrete(place[0][place[1]])

    def per_event(self, name: str) -> Array:
        return numbers(self[name], f"{self.origin}: {name}")

    def first_of(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if name in self), None)
