"""A set of per-event output columns, and the status that says which values are good."""

import enum
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array


class Status(enum.IntEnum):
    """Why an event has no values. Friend files store these numbers, so they never change.

    Where it is not 0, `attach` gives None. A TTree cannot hold that, so a friend file has 0 for
    every float, which makes a weight harmless. It has the largest value of its type for every
    integer, which fails when it is used as an index.

    Attributes:
        OK: It has values. Such events are the selected ones.
        NO_CANDIDATE: It lacks the objects, or fails a cut.
        OUT_OF_RANGE: It is beyond what the model knows.
        BAD_INPUT: A momentum, a charge or its weight is not usable.
        BELOW_THRESHOLD: It lies below a kinematic threshold, and so has no weight.
        MASKED: The user's mask rejects it.
    """

    OK = 0
    NO_CANDIDATE = 1
    OUT_OF_RANGE = 2
    BAD_INPUT = 3
    BELOW_THRESHOLD = 4
    MASKED = 5

    @property
    def dtype(self) -> np.dtype:
        """The type of a status column. Without it awkward cannot compare one with a member."""
        return np.dtype(np.int8)


@dataclass
class Columns:
    """A set of output columns for a chunk, which a friend file stores under one prefix.

    Attributes:
        status: A `Status` for every event, as (events,) in int8.
        values: The columns that only the good events have, each as (good events,).
        always: The columns that every event has, each as (events,).

    Example:
        >>> import numpy as np
        >>> from coffea_pol.core.columns import Columns
        >>> columns = Columns(np.array([0, 1, 0], np.int8), {"mass": np.array([91.0, 88.5])})
        >>> columns.to_awkward()["mass"].tolist()
        [91.0, None, 88.5]
        >>> dict(columns.filled())["mass"].tolist()
        [91.0, 0.0, 88.5]
    """

    status: Array
    values: dict[str, Array]
    always: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join the columns of several chunks.

        Args:
            parts: At least one set of columns. All have the same names.

        Returns:
            Their events, in this order.
        """
        return cls(
            status=np.concatenate([part.status for part in parts]),
            values=_concatenated([part.values for part in parts]),
            always=_concatenated([part.always for part in parts]),
        )

    @property
    def good(self) -> Array:
        """Marks the events that have `values`, as (events,): those with the status OK."""
        return self.status == Status.OK.value

    def finite_only(self) -> Self:
        """Drop the values of the events for which a model gave NaN or infinity.

        Returns:
            Columns in which those events have the status OUT_OF_RANGE. This set is not changed.
        """
        is_finite = functools.reduce(np.logical_and, map(np.isfinite, self.values.values()))
        if is_finite.all():
            return self
        good_events = np.flatnonzero(self.good)
        status = self.status.copy()
        status[good_events[~is_finite]] = Status.OUT_OF_RANGE.value
        values = {name: column[is_finite] for name, column in self.values.items()}
        return type(self)(status=status, values=values, always=self.always)

    def to_awkward(self) -> ak.Array:
        """Convert the columns to the records that `attach` adds to the events.

        Returns:
            One record for each event, with the `values`, `status` and `always` as its fields. The
            values of an event that is not good are None.
        """
        good = self.good
        rows = ak.index.Index64(np.where(good, np.cumsum(good) - 1, -1))
        optional = {
            name: ak.contents.IndexedOptionArray(rows, ak.contents.NumpyArray(values))
            for name, values in self.values.items()
        }
        plain = {"status": self.status, **self.always}
        fields = optional | {name: ak.contents.NumpyArray(values) for name, values in plain.items()}
        return ak.Array(ak.contents.RecordArray(list(fields.values()), list(fields)))

    def filled(self) -> Iterator[tuple[str, Array]]:
        """Convert the columns to the plain ones that a friend file stores.

        Yields:
            The name and the (events,) array of each of the `values`, of `status`, and of each of
            `always`. A missing signed integer is the largest of its type; any other value is 0.
        """
        good_events = np.flatnonzero(self.good)
        for name, values in self.values.items():
            fill = np.iinfo(values.dtype).max if values.dtype.kind == "i" else 0
            column = np.full(len(self.status), fill, values.dtype)
            column[good_events] = values
            yield name, column
        yield "status", self.status
        yield from self.always.items()


def _concatenated(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Join the arrays of each name."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def statuses(count: int, *causes: tuple[Array, Status]) -> Array:
    """Make a status column from the causes for which an event may have no values.

    Args:
        count: The number of events.
        causes: Each is a mask of the events for which it holds, as (events,), and their status.

    Returns:
        The status of each event's first cause that holds, or else OK, as (events,) in int8.
    """
    status = np.zeros(count, np.int8)
    for holds, cause in reversed(causes):
        status[holds] = cause.value
    return status
