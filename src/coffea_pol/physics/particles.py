"""Jagged collections as flat buffers, which is how compiled selections see them."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from coffea_pol.core import limits
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import cos_and_sin, from_direction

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
def _mark(particles: Particles, cuts: Array, passes: Array, counts: Array, bad: Array) -> None:
    """Mark the rows that pass, add them to their events' `counts`, and mark the bad events.

    `cuts` has a row of least pT and largest |η|. If it has a second row, that is for muons.
    """
    for event in range(len(bad)):
        for i in range(particles.offsets[event], particles.offsets[event + 1]):
            if not particles.usable[i]:
                continue
            cut_row = len(cuts) - 1 if abs(particles.pdg_id[i]) == MUON else 0
            pt, eta, phi = particles.pt[i], particles.eta[i], particles.phi[i]
            if pt < 0 or not math.isfinite(pt + eta + phi + particles.mass[i]):
                bad[event] = True
            else:
                passes[i] = (pt > cuts[cut_row, 0]) & (abs(eta) < cuts[cut_row, 1])
                counts[event] += passes[i]


@kernel
def _copy(
    particles: Particles,
    directions: tuple[Array, Array, Array],
    passes: Array,
    next_row: Array,
    rows: Array,
) -> None:
    """Copy the particles that pass into their events' next rows.

    `directions` holds exp η, cos φ and sin φ.
    """
    exp_eta, cos, sin = directions
    for event in range(len(next_row)):
        for i in range(particles.offsets[event], particles.offsets[event + 1]):
            if passes[i]:
                row = next_row[event]
                pt = particles.pt[i]
                momentum = from_direction(pt, exp_eta[i], cos[i], sin[i], particles.mass[i])
                for component in range(4):
                    rows[row, component] = momentum[component]
                rows[row, PT] = pt
                rows[row, ETA] = particles.eta[i]
                rows[row, PHI] = particles.phi[i]
                rows[row, PDG_ID] = particles.pdg_id[i]
                rows[row, INDEX] = particles.index_in_input[i]
                next_row[event] += 1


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
    precise = [particles.in_double_precision() for particles in collections]
    masks = [np.zeros(len(particles.pt), bool) for particles in precise]
    offsets = np.zeros(len(precise[0].offsets), np.int64)
    bad = np.zeros(len(offsets) - 1, bool)
    for particles, passes in zip(precise, masks, strict=True):
        _mark(particles, np.array(cuts, float), passes, offsets[1:], bad)
    np.cumsum(offsets, out=offsets)
    most = limits.ACCEPTED_LEPTONS if kind == "leptons" else limits.ACCEPTED_JETS
    require_at_most(most, offsets, f"{kind} in the acceptance")

    rows = np.empty((offsets[-1], INDEX + 1))
    next_row = offsets[:-1].copy()
    for particles, passes in zip(precise, masks, strict=True):
        with np.errstate(all="ignore"):
            directions = np.exp(particles.eta), *cos_and_sin(particles.phi)
        _copy(particles, directions, passes, next_row, rows)
    return Accepted(offsets=offsets, rows=rows, bad=bad)


@kernel
def local_indices(offsets: Array) -> Array:
    """Return each row's position within its own event."""
    index = np.empty(offsets[-1], np.int32)
    for event in range(len(offsets) - 1):
        of_event = index[offsets[event] : offsets[event + 1]]
        for i in range(len(of_event)):
            of_event[i] = i
    return index
