"""The objects of many events, one to a row."""

from typing import NamedTuple

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs import nanoaod_writer
from coffea_pol.physics import kinematics as kin


class Rows(NamedTuple):
    """In the order of their `event`."""

    event: Array
    momenta: Array
    pdg_id: Array

    @classmethod
    def of_table(cls, momenta: Array, pdg_id: Array) -> "Rows":
        """From (events, objects, 4) and (events, objects)."""
        events, objects = pdg_id.shape
        return cls(np.repeat(np.arange(events), objects), momenta.reshape(-1, 4), pdg_id.ravel())

    def where(self, keep: Array) -> "Rows":
        return Rows(*(column[keep] for column in self))

    def offsets(self, events: int) -> Array:
        return np.searchsorted(self.event, np.arange(events + 1))

    def directions(self) -> Array:
        return np.column_stack([kin.pseudorapidities(self.momenta), kin.azimuths(self.momenta)])

    def transverse_sums(self, events: int) -> Array:
        return np.column_stack([np.bincount(self.event, p, events) for p in self.momenta.T[:2]])

    def collection(self, events: int, keep: Array, **fields: Array) -> ak.Array:
        order = np.lexsort((-kin.transverse_momenta(self.momenta), self.event))
        order = order[keep[order]]
        columns = {k: v[order] for k, v in {"mass": kin.masses(self.momenta), **fields}.items()}
        counts = np.bincount(self.event[order], minlength=events)
        return nanoaod_writer.collection(counts, self.momenta[order], np.float32, **columns)
