"""Jagged collections as flat buffers, which is how compiled selections see them."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from coffea_pol.core import limits
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import from_pt_eta_phi

# PDG codes.
ELECTRON = 11
MUON = 13
TAU = 15
FLAVOURS = {"electrons": ELECTRON, "muons": MUON}


class Particles(NamedTuple):
    """One collection of a chunk of events, with pT and mass in GeV and φ in radians.

    Event i owns rows offsets[i]:offsets[i + 1]. Rows that are not `usable` are ignored.
    """

    offsets: Array
    pt: Array
    eta: Array
    phi: Array
    mass: Array
    pdg_id: Array
    index_in_input: Array
    usable: Array

    @classmethod
    def none(cls, events: int) -> "Particles":
        """Make a collection that is empty in every event."""
        return cls(
            offsets=np.zeros(events + 1, np.int64),
            pt=np.zeros(0),
            eta=np.zeros(0),
            phi=np.zeros(0),
            mass=np.zeros(0),
            pdg_id=np.zeros(0, np.int32),
            index_in_input=np.zeros(0, np.int32),
            usable=np.zeros(0, bool),
        )

    def event_of_rows(self) -> Array:
        """Return the event that each row belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def where(self, keep: Array) -> "Particles":
        """Mark the rows outside the mask as unusable. No row is removed, so indices hold."""
        return self._replace(usable=self.usable & keep)

    def thinned(self, keep: Array) -> "Particles":
        """Take the rows in the mask alone. `index_in_input` still finds them in the file."""
        rows = np.flatnonzero(keep)
        return Particles(np.searchsorted(rows, self.offsets), *(field[rows] for field in self[1:]))

    def in_double_precision(self) -> "Particles":
        """Convert the momenta to float64.

        A generator record is large, and stays in single precision until it has been thinned.
        """
        names = ("pt", "eta", "phi", "mass")
        return self._replace(**{name: np.asarray(getattr(self, name), float) for name in names})


# The columns of `Accepted.rows`. The first four are px, py, pz, E.
PT, ETA, PHI, PDG_ID, INDEX = range(4, 9)


class Accepted(NamedTuple):
    """Particles inside an acceptance, and the events that had one with unusable values.

    Event i owns rows[offsets[i]:offsets[i + 1]], whose columns are named above. `bad` marks the
    events with a negative pT or a value that is not finite.
    """

    offsets: Array
    rows: Array
    bad: Array


@kernel
def _accept(collections: tuple[Particles, ...], cuts: Array) -> Accepted:
    """Mark and count the particles that pass, then copy them into one table by event.

    `cuts` has a row of least pT and largest |η|. If it has a second row, that is for muons.
    """
    events = len(collections[0].offsets) - 1
    bad = np.zeros(events, np.bool_)
    offsets = np.zeros(events + 1, np.int64)
    passes_by_collection = []
    for particles in collections:
        passes = np.zeros(len(particles.pt), np.bool_)
        for event in range(events):
            for i in range(particles.offsets[event], particles.offsets[event + 1]):
                if not particles.usable[i]:
                    continue
                cut_row = len(cuts) - 1 if abs(particles.pdg_id[i]) == MUON else 0
                pt, eta, phi = particles.pt[i], particles.eta[i], particles.phi[i]
                if pt < 0 or not math.isfinite(pt + eta + phi + particles.mass[i]):
                    bad[event] = True
                elif pt > cuts[cut_row, 0] and abs(eta) < cuts[cut_row, 1]:
                    passes[i] = True
                    offsets[event + 1] += 1
        passes_by_collection.append(passes)
    for event in range(events):
        offsets[event + 1] += offsets[event]
    rows = np.empty((offsets[-1], INDEX + 1))
    next_row = offsets.copy()
    for number, particles in enumerate(collections):
        passes = passes_by_collection[number]
        for event in range(events):
            for i in range(particles.offsets[event], particles.offsets[event + 1]):
                if passes[i]:
                    row = next_row[event]
                    pt, eta, phi = particles.pt[i], particles.eta[i], particles.phi[i]
                    momentum = from_pt_eta_phi(pt, eta, phi, particles.mass[i])
                    for component in range(4):
                        rows[row, component] = momentum[component]
                    rows[row, PT] = pt
                    rows[row, ETA] = eta
                    rows[row, PHI] = phi
                    rows[row, PDG_ID] = particles.pdg_id[i]
                    rows[row, INDEX] = particles.index_in_input[i]
                    next_row[event] += 1
    return Accepted(offsets=offsets, rows=rows, bad=bad)


def require_at_most(most: int, offsets: Array, what: str, where: str = "") -> None:
    """Refuse a chunk in which an event has more than `most` rows.

    In the message, `what` names the rows and `where` is a prefix.
    """
    largest = np.diff(offsets).max(initial=0)
    if largest > most:
        raise InputError(
            f"{where}an event has {largest:,} {what}, and at most {most:,} are supported"
        )


def accept(
    collections: Sequence[Particles],
    cuts: Sequence[tuple[float, float]],
    kind: Literal["leptons", "jets"] = "leptons",
) -> Accepted:
    """Merge collections, keeping the particles above a pT and below an |η|.

    A second pair of cuts is for the muons, in whichever collection they are.
    """
    precise = tuple(particles.in_double_precision() for particles in collections)
    accepted = _accept(precise, np.array(cuts, float))
    most = limits.ACCEPTED_LEPTONS if kind == "leptons" else limits.ACCEPTED_JETS
    require_at_most(most, accepted.offsets, f"{kind} in the acceptance")
    return accepted


@kernel
def local_indices(offsets: Array) -> Array:
    """Return each row's position within its own event."""
    index = np.empty(offsets[-1], np.int32)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            index[i] = i - offsets[event]
    return index
