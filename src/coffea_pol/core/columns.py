"""A set of per-event output columns, and the status that says which values are good."""

import enum
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array


class Status(enum.IntEnum):
    """Why an event has no values. Friend files store these numbers, so they never change."""

    OK = 0
    NO_CANDIDATE = 1
    OUT_OF_RANGE = 2
    BAD_INPUT = 3
    BELOW_THRESHOLD = 4
    MASKED = 5

    @property
    def dtype(self) -> np.dtype:
        """Without it awkward cannot compare an array with a member."""
        return np.dtype(np.int8)


@dataclass
class Columns:
    """`values` has one entry for each event with status 0; `always` has one for every event."""

    status: Array
    values: dict[str, Array]
    always: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.status for part in parts]),
            {k: np.concatenate([part.values[k] for part in parts]) for k in parts[0].values},
            {k: np.concatenate([part.always[k] for part in parts]) for k in parts[0].always},
        )

    @property
    def good(self) -> Array:
        return self.status == Status.OK.value

    def finite_only(self) -> Self:
        """An event for which a model gives NaN or infinity is beyond that model."""
        finite = functools.reduce(np.logical_and, map(np.isfinite, self.values.values()))
        if finite.all():
            return self
        status = self.status.copy()
        status[np.flatnonzero(self.good)[~finite]] = Status.OUT_OF_RANGE.value
        return type(self)(status, {k: v[finite] for k, v in self.values.items()}, self.always)

    def to_awkward(self) -> ak.Array:
        """Records with None in place of the values that an event lacks."""
        good = self.good
        index = ak.index.Index64(np.where(good, np.cumsum(good) - 1, -1))
        optional = {
            name: ak.contents.IndexedOptionArray(index, ak.contents.NumpyArray(values))
            for name, values in self.values.items()
        }
        return ak.zip({**optional, "status": self.status, **self.always}, depth_limit=1)

    def filled(self) -> Iterator[tuple[str, Array]]:
        """Plain columns: a missing number is 0, a missing integer the largest of its type."""
        rows = np.flatnonzero(self.good)
        for name, values in self.values.items():
            fill = np.iinfo(values.dtype).max if values.dtype.kind == "i" else 0
            column = np.full(len(self.status), fill, values.dtype)
            column[rows] = values
            yield name, column
        yield "status", self.status
        yield from self.always.items()


def statuses(count: int, *causes: tuple[Array, Status]) -> Array:
    """Each event's first cause that holds, else OK."""
    status = np.zeros(count, np.int8)
    for holds, cause in reversed(causes):
        status[holds] = cause.value
    return status
