"""The objects of many events, one to a row."""

from typing import NamedTuple

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs import nanoaod_writer
from coffea_pol.physics import kinematics as kin


class Rows(NamedTuple):
    """Objects in the order of their `event`. `momenta` is (rows, 4), in GeV."""

    event: Array
    momenta: Array
    pdg_id: Array

    @classmethod
    def of_table(cls, momenta: Array, pdg_id: Array) -> "Rows":
        """Flatten momenta of shape (events, objects, 4) and codes of shape (events, objects)."""
        events, objects = pdg_id.shape
        event = np.repeat(np.arange(events), objects)
        return cls(event=event, momenta=momenta.reshape(-1, 4), pdg_id=pdg_id.ravel())

    @classmethod
    def of_coordinates(
        cls, event: Array, pt: Array, eta: Array, phi: Array, mass: Array, pdg_id: Array
    ) -> "Rows":
        """Build rows from pT, η, φ and mass."""
        momentum = pt[:, None] * np.column_stack([np.cos(phi), np.sin(phi), np.sinh(eta)])
        return cls(event=event, momenta=kin.on_shell(momentum, mass), pdg_id=pdg_id)

    def where(self, keep: Array) -> "Rows":
        """Return the rows inside a mask, or at these indices."""
        return Rows(*(column[keep] for column in self))

    def joined(self, other: "Rows") -> "Rows":
        """Return these rows and the other's, in the order of their events."""
        both = Rows(*map(np.concatenate, zip(self, other, strict=True)))
        return both.where(np.argsort(both.event, kind="stable"))

    def offsets(self, events: int) -> Array:
        """Return the first row of each event, followed by the number of rows."""
        return np.searchsorted(self.event, np.arange(events + 1))

    def directions(self) -> Array:
        """Return η and φ, as (rows, 2)."""
        return np.column_stack([kin.pseudorapidities(self.momenta), kin.azimuths(self.momenta)])

    def transverse_sums(self, events: int) -> Array:
        """Sum px and py within each event, as (events, 2)."""
        return np.column_stack([np.bincount(self.event, p, events) for p in self.momenta.T[:2]])

    def collection(self, events: int, keep: Array, **fields: Array) -> ak.Array:
        """Build a NanoAOD collection of the rows in `keep`, by falling pT within each event.

        Each of the `fields` has a value for every row, kept or not.
        """
        order = np.lexsort((-kin.transverse_momenta(self.momenta), self.event))
        order = order[keep[order]]
        fields = {"mass": kin.masses(self.momenta), **fields}
        columns = {name: values[order] for name, values in fields.items()}
        counts = np.bincount(self.event[order], minlength=events)
        return nanoaod_writer.collection(counts, self.momenta[order], np.float32, **columns)
