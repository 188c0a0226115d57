"""Pythia's radiation, hadronisation and τ decays on leading-order tt̄ events."""

from collections.abc import Iterator
from typing import NamedTuple

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.record import BOTTOM, PHOTON, TOP, W_BOSON
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.particles import TAU
from coffea_pol.simulation.pythia import COLOUR, HardProcess, beam_partons, showered
from coffea_pol.ttbar.simulation.generator import TOPS, incoming_partons

_GLUON = 21
_STATUS = (-1, -1, *(2, 1, 2, 1, 1) * 2)
_MOTHERS = [(0, 0), (0, 0), (1, 2), (3, 3), (3, 3), (5, 5), (5, 5)]
_MOTHERS += [(1, 2), (8, 8), (8, 8), (10, 10), (10, 10)]
_SETTINGS = (
    # Experiments subtract the underlying event from jets, and it would take six times as long.
    "PartonLevel:MPI = off",
    "15:onMode = off",
    "15:onIfAny = 11 13",
    "111:mayDecay = off",
    "ParticleDecays:limitTau0 = on",
    "Check:event = off",
)


class Shower(NamedTuple):
    """Pythia's records as flat buffers. Final particles have a positive status."""

    offsets: Array
    momenta: Array
    pdg_id: Array
    status: Array
    mother: Array


def hard_process(
    events: Array, pdg_id: Array, sqrt_s: float, rng: np.random.Generator
) -> HardProcess:
    """The generator's events, with incoming partons and a colour flow."""
    count, top = len(events), events[:, 0]
    parton, beams = incoming_partons(events, sqrt_s, rng), beam_partons(events[:, TOPS].sum(axis=1))
    # The top takes its colour from the quark, or from a gluon as the square of its propagator.
    overlap = (beams * top[:, None]) @ [-1, -1, -1, 1]
    by_propagator = rng.random(count) * np.square(overlap).sum(axis=1) < overlap[:, 1] ** 2
    from_first = np.where(parton == 0, by_propagator, parton > 0)
    link = (parton == 0) * (COLOUR + 2)
    colours = np.zeros((count, len(_STATUS), 2), int)
    colours[:, 0, 0], colours[:, 0, 1] = COLOUR, link
    colours[:, 1, 0], colours[:, 1, 1] = link, COLOUR + 1
    colours[~from_first, :2] = colours[~from_first, 1::-1]
    colours[:, [2, 3], 0], colours[:, [7, 8], 1] = COLOUR, COLOUR + 1
    incoming = np.where(parton[:, None] == 0, _GLUON, np.column_stack([parton, -parton]))
    transverse_mass = np.hypot(kin.masses(top), kin.transverse_momenta(top))
    momenta, codes = np.concatenate([beams, events], axis=1), np.hstack([incoming, pdg_id])
    return HardProcess(momenta, codes, colours, _STATUS, _MOTHERS, transverse_mass)


def showers(hard: HardProcess, sqrt_s: float, rng: np.random.Generator) -> Iterator[Shower]:
    """An event on which Pythia gives up has no particles."""
    for _, records in showered(hard, sqrt_s, _SETTINGS, rng):
        counts = ak.to_numpy(ak.fill_none(ak.num(records), 0))
        flat = ak.flatten(records)
        yield Shower(
            np.concatenate([[0], np.cumsum(counts)]),
            np.column_stack([ak.to_numpy(flat.p[axis]) for axis in ("px", "py", "pz", "e")]),
            *(ak.to_numpy(flat[name]) for name in ("id", "status", "mother1")),
        )


@kernel
def _continues_decay(code: int, parent: int) -> bool:
    if code == parent:
        return True
    if abs(parent) == TOP:
        return abs(code) in (BOTTOM, W_BOSON)
    leptonic = 11 <= abs(code) <= 16 or code == PHOTON
    return leptonic and (abs(parent) == W_BOSON or 11 <= abs(parent) <= 16)


@kernel
def top_decays(shower: Shower) -> tuple[Array, Array, Array]:
    """The last copies in the tops' decay chains, which is about what NanoAOD keeps of them.

    Gives which particles those are, each one's mother among them, and which come from a τ.
    """
    size, code = len(shower.pdg_id), shower.pdg_id
    in_chain, from_tau = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    kept, mother, place = np.zeros(size, np.bool_), np.full(size, -1), np.full(size, -1)
    for event in range(len(shower.offsets) - 1):
        first, last = shower.offsets[event], shower.offsets[event + 1]
        for i in range(first, last):
            parent = first + shower.mother[i]
            descends = parent < i and in_chain[parent] and _continues_decay(code[i], code[parent])
            in_chain[i] = kept[i] = descends or abs(code[i]) == TOP
            if descends:
                kept[parent] &= code[i] != code[parent]
                decayed = abs(code[parent]) == TAU and code[i] != code[parent]
                from_tau[i] = from_tau[parent] or (decayed and shower.status[i] in (91, -91))
        places = 0
        for i in range(first, last):
            if not in_chain[i]:
                continue
            parent = first + shower.mother[i]
            if abs(code[i]) != TOP:
                mother[i] = place[parent] if kept[parent] else mother[parent]
            if kept[i]:
                place[i] = places
                places += 1
    return kept, mother, from_tau
