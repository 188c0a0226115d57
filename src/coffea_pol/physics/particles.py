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

ELECTRON, MUON, TAU = 11, 13, 15
FLAVOURS = {"electrons": ELECTRON, "muons": MUON}


class Particles(NamedTuple):
    """Event i owns rows offsets[i]:offsets[i + 1]. Unusable rows are ignored."""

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
        """Give the event that each row belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def where(self, keep: Array) -> "Particles":
        return self._replace(usable=self.usable & keep)

    def in_double_precision(self) -> "Particles":
        """A generator record is large, and stays in single precision until it has been thinned."""
        names = ("pt", "eta", "phi", "mass")
        return self._replace(**{name: np.asarray(getattr(self, name), float) for name in names})


# The columns of `Accepted.rows`. The first four are px, py, pz, E.
PT, ETA, PHI, PDG_ID, INDEX = range(4, 9)


class Accepted(NamedTuple):
    """Particles inside an acceptance, and the events that had one with unusable values."""

    offsets: Array
    rows: Array
    bad: Array


@kernel
def _accept(collections: tuple[Particles, ...], cuts: Array) -> Accepted:
    events = len(collections[0].offsets) - 1
    bad, offsets = np.zeros(events, np.bool_), np.zeros(events + 1, np.int64)
    inside = []
    for p in collections:
        passes = np.zeros(len(p.pt), np.bool_)
        for event in range(events):
            for i in range(p.offsets[event], p.offsets[event + 1]):
                if not p.usable[i]:
                    continue
                kind = len(cuts) - 1 if abs(p.pdg_id[i]) == MUON else 0
                if p.pt[i] < 0 or not math.isfinite(p.pt[i] + p.eta[i] + p.phi[i] + p.mass[i]):
                    bad[event] = True
                elif p.pt[i] > cuts[kind, 0] and abs(p.eta[i]) < cuts[kind, 1]:
                    passes[i] = True
                    offsets[event + 1] += 1
        inside.append(passes)
    for event in range(events):
        offsets[event + 1] += offsets[event]
    rows, free = np.empty((offsets[-1], INDEX + 1)), offsets.copy()
    for which, p in enumerate(collections):
        passes = inside[which]
        for event in range(events):
            for i in range(p.offsets[event], p.offsets[event + 1]):
                if passes[i]:
                    row, pt, eta, phi = free[event], p.pt[i], p.eta[i], p.phi[i]
                    momentum = from_pt_eta_phi(pt, eta, phi, p.mass[i])
                    for component in range(4):
                        rows[row, component] = momentum[component]
                    rows[row, PT], rows[row, ETA], rows[row, PHI] = pt, eta, phi
                    rows[row, PDG_ID], rows[row, INDEX] = p.pdg_id[i], p.index_in_input[i]
                    free[event] += 1
    return Accepted(offsets, rows, bad)


def require_at_most(most: int, offsets: Array, what: str, where: str = "") -> None:
    if (largest := np.diff(offsets).max(initial=0)) > most:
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
    found = _accept(tuple(p.in_double_precision() for p in collections), np.array(cuts, float))
    most = limits.ACCEPTED_LEPTONS if kind == "leptons" else limits.ACCEPTED_JETS
    require_at_most(most, found.offsets, f"{kind} in the acceptance")
    return found


@kernel
def local_indices(offsets: Array) -> Array:
    index = np.empty(offsets[-1], np.int32)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            index[i] = i - offsets[event]
    return index
