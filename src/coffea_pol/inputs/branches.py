"""Columns by their flat branch names, whichever coffea schema holds them."""

import abc
import re
from collections.abc import Iterable, Mapping
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import nearest
from coffea_pol.core.errors import InputError
from coffea_pol.core.objects import metadata_of

# An element of a list, such as `LHEScaleWeight[3]`.
_ELEMENT = re.compile(r"(.+)\[(\d+)\]")
# How many events are looked at to learn what a sample is.
HEAD_EVENTS = 200


def concrete(array: ak.Array) -> ak.Array:
    """Return an array that has values.

    Under dask-awkward's tracing, this marks the column as needed and gives an empty one.
    """
    if array.layout.backend.nplike.known_data:
        return array
    return ak.typetracer.length_zero_if_typetracer(array)


def numbers(array: ak.Array, what: str) -> Array:
    """Convert a flat array of numbers to NumPy, with NaN for None. Errors call it `what`."""
    if array.ndim != 1 or array.fields:
        raise InputError(f"{what} must hold one number for each entry, not {array.type.content}")
    if _is_plain_numbers(array.layout):
        return np.asarray(array.layout.data)
    values = ak.to_numpy(array)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold numbers, not {array.type.content}")
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(float), np.nan)
    return np.ma.getdata(values)


def flat_numbers(lists: ak.Array, what: str) -> Array:
    """Convert lists of numbers to one NumPy array, as `numbers` does for a flat array."""
    layout = lists.layout
    # The usual layout has its numbers in one buffer, and awkward's own way there takes far longer.
    if isinstance(layout, ak.contents.ListOffsetArray) and _is_plain_numbers(layout.content):
        offsets = np.asarray(layout.offsets.data)
        return np.asarray(layout.content.data)[offsets[0] : offsets[-1]]
    return numbers(ak.flatten(lists), what)


def _is_plain_numbers(layout: ak.contents.Content) -> bool:
    is_flat = isinstance(layout, ak.contents.NumpyArray) and not layout.inner_shape
    return is_flat and layout.dtype.kind in "biuf"


def list_offsets(lists: ak.Array) -> Array:
    """Find where each list starts among the flattened entries, and the last ends. None is empty."""
    if isinstance(lists.layout, ak.contents.ListOffsetArray):
        offsets = np.asarray(lists.layout.offsets.data, np.int64)
        return offsets - offsets[0]
    counts = ak.fill_none(ak.num(lists), 0)
    return np.concatenate([[0], np.cumsum(ak.to_numpy(counts))])


def scaled_field(events: ak.Array, path: tuple[str, ...], factor: Any) -> ak.Array:
    """Multiply a field of the events, in double precision."""
    return ak.with_field(events, ak.values_astype(events[path], float) * factor, path)


def moved_vector(
    events: ak.Array, pt_path: tuple[str, ...], phi_path: tuple[str, ...], change: Array
) -> ak.Array:
    """Add px and py, of shape (events, 2), to a transverse vector that is stored as pT and φ."""
    pt = events[pt_path]
    phi = events[phi_path]
    px = pt * np.cos(phi) + change[:, 0]
    py = pt * np.sin(phi) + change[:, 1]
    events = ak.with_field(events, np.hypot(px, py), pt_path)
    return ak.with_field(events, np.arctan2(py, px), phi_path)


class Branches(abc.ABC):
    """The columns of a chunk of events, by their names in the file.

    It remembers what was read, so that a job can fetch only those branches. A
    subclass implements `names`, `_has` and `_column`.

    Attributes:
        count: The number of events.
        metadata: What is known of the file and its dataset.
        origin: The file's name, with which an error's message starts.
        read: The branches whose values were read for the whole chunk.
        advice: Ends the message about a missing branch, where the layout was only recognised.
    """

    def __init__(self, count: int, metadata: Mapping[str, Any]) -> None:
        self.count = count
        self.metadata = metadata
        self.origin: str = metadata.get("filename") or "events"
        self.read: set[str] = set()
        self.advice = ""

    @abc.abstractmethod
    def names(self) -> list[str]:
        """List all branches."""

    @abc.abstractmethod
    def _has(self, name: str) -> bool:
        """Tell whether a branch is there."""

    @abc.abstractmethod
    def _column(self, name: str) -> ak.Array:
        """Read a branch that is there, for the whole chunk."""

    def _head(self, name: str) -> ak.Array:
        """Read a branch that is there, for the first events."""
        return self._column(name)[:HEAD_EVENTS]

    def __contains__(self, name: str) -> bool:
        return self._has(name)

    def missing(self, name: str, advice: str = "") -> InputError:
        """Make the error for a missing branch, with the most similar names that the file has."""
        similar = nearest(name, self.names(), most=3, cutoff=0.8)
        hint = f" (it has {', '.join(similar)})" if similar else ""
        sentences = (f"{self.origin}: no branch {name}{hint}.", advice, self.advice)
        return InputError(" ".join(sentence for sentence in sentences if sentence))

    def __getitem__(self, name: str) -> ak.Array:
        if name not in self:
            raise self.missing(name)
        self.read.add(name)
        return self._column(name)

    def head(self, name: str) -> ak.Array:
        """Read a branch for the first events: of the file if that is open, else of the chunk."""
        if name not in self:
            raise self.missing(name)
        return self._head(name)

    def member(self, name: str) -> ak.Array:
        """Read a branch, or a member of its objects, such as `muons.fP.fX` of a TLorentzVector."""
        branch = name
        members: list[str] = []
        while branch not in self:
            branch, dot, member = branch.rpartition(".")
            if not dot:
                raise self.missing(name)
            members.insert(0, member)
        values = self[branch]
        for member in members:
            if member not in values.fields:
                known = ", ".join(values.fields) or "none"
                raise self.missing(name, f"{member} is not among the members ({known}).")
            values = values[member]
        return values

    def per_event(self, name: str) -> Array:
        """Read one number for each event: a branch, a list of one, or the element `Name[3]`."""
        what = f"{self.origin}: {name}"
        if name not in self and (element := _ELEMENT.fullmatch(name)):
            lists = self.member(element[1])
            index = int(element[2])
            if lists.ndim != 2 or ak.any(ak.num(lists) <= index):
                raise InputError(f"{self.origin}: not every event has an element {name}")
            return numbers(lists[:, index], what)
        values = self.member(name)
        if values.ndim != 2:
            return numbers(values, what)
        if ak.any(ak.num(values) != 1):
            raise InputError(
                f"{what} must hold one number for each entry, but holds lists. "
                f"Name an element, as in {name}[0]."
            )
        return flat_numbers(values, what)

    def has_column(self, name: str) -> bool:
        """Tell whether the branch is there of which `name` is the whole, a member or an element."""
        element = _ELEMENT.fullmatch(name)
        parts = (element[1] if element else name).split(".")
        prefixes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
        return name in self or any(prefix in self for prefix in prefixes)

    def column(self, name: str) -> Array:
        """Read one number for each event, in double precision."""
        return self.per_event(name).astype(float)

    def names_in(self, group: str) -> list[str]:
        """List the branches that start with a group's name and an underscore."""
        return [name for name in self.names() if name.startswith(f"{group}_")]

    def first_of(self, names: Iterable[str]) -> str | None:
        """Return the first of these branches that is there, if any."""
        return next((name for name in names if name in self), None)


def by_last_part(names: Iterable[str]) -> dict[str, str]:
    """Map the short name of each split branch, `Muon.PT`, to its path, `Muon/Muon.PT`."""
    return {name.rpartition("/")[2]: name for name in names if "/" in name}


class ArrayBranches(Branches):
    """The branches of an awkward array of records, such as NanoEvents.

    `Muon_pt` or `Muon.pt` may be the field `pt` of the group `Muon`.
    """

    def __init__(self, events: ak.Array) -> None:
        if not isinstance(events, ak.Array) or not events.fields:
            raise InputError("events must be an awkward array of records, such as NanoEvents")
        count = 0 if ak.backend(events) == "typetracer" else len(events)
        super().__init__(count, metadata_of(events))
        self.events = events
        self._fields = by_last_part(events.fields) | {name: name for name in events.fields}
        self._groups: dict[str, ak.contents.Content] = {}
        self._columns: dict[str, ak.Array] = {}

    def _group(self, name: str) -> ak.contents.Content:
        """Return a field of the events as a layout, which spares NanoEvents' slow behaviours."""
        if name not in self._groups:
            self._groups[name] = self.events.layout[name]
        return self._groups[name]

    def names(self) -> list[str]:
        names = []
        for group in self.events.fields:
            if fields := self._group(group).fields:
                names += [f"{group}_{field}" for field in fields]
            else:
                names.append(group)
        return names

    def names_in(self, group: str) -> list[str]:
        fields = self._group(group).fields if group in self._fields else []
        flat = [name for name in self._fields if name.startswith(f"{group}_")]
        return [f"{group}_{field}" for field in fields] + flat

    def path(self, name: str) -> tuple[str, ...]:
        """Find the fields that lead to a branch. There are none if the events lack it."""
        if name in self._fields:
            return (self._fields[name],)
        for separator in "_.":
            group, _, field = name.partition(separator)
            if group in self._fields and field in self._group(self._fields[group]).fields:
                return self._fields[group], field
        return ()

    def _has(self, name: str) -> bool:
        return bool(self.path(name))

    def _column(self, name: str) -> ak.Array:
        if name not in self._columns:
            group, *field = self.path(name)
            column = self._group(group)
            self._columns[name] = concrete(ak.Array(column[field[0]] if field else column))
        return self._columns[name]
