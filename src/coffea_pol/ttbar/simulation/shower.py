"""Pythia's radiation, hadronisation and τ decays on leading-order tt̄ events."""

from collections.abc import Iterator

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.record import BOTTOM, PHOTON, TOP, W_BOSON
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.particles import TAU
from coffea_pol.simulation.pythia import (
    COLOUR,
    HADRON_SETTINGS,
    HardProcess,
    Shower,
    beam_partons,
    showered,
)
from coffea_pol.ttbar.simulation.generator import TOPS, incoming_partons

_GLUON = 21
# Of the two incoming partons, and then of the generator's rows. Mothers count from 1.
_STATUS = (-1, -1, *(2, 1, 2, 1, 1) * 2)
_MOTHERS = [(0, 0), (0, 0), (1, 2), (3, 3), (3, 3), (5, 5), (5, 5)]
_MOTHERS += [(1, 2), (8, 8), (8, 8), (10, 10), (10, 10)]
_SETTINGS = (
    # It would take six times as long. The varied detectors add an underlying event of their own.
    "PartonLevel:MPI = off",
    "15:onMode = off",
    "15:onIfAny = 11 13",
    *HADRON_SETTINGS,
)


def _colour_flow(top: Array, beams: Array, parton: Array, rng: np.random.Generator) -> Array:
    """Draw each particle's colour and anticolour tags, as (events, particles, 2)."""
    count = len(top)
    is_gluon = parton == 0
    # The top takes its colour from the quark, or from a gluon as the square of its propagator.
    overlap = (beams * top[:, None]) @ [-1, -1, -1, 1]
    by_propagator = rng.random(count) * np.square(overlap).sum(axis=1) < overlap[:, 1] ** 2
    from_first = np.where(is_gluon, by_propagator, parton > 0)
    top_line = COLOUR
    antitop_line = COLOUR + 1
    between_gluons = np.where(is_gluon, COLOUR + 2, 0)
    colours = np.zeros((count, len(_STATUS), 2), int)
    colours[:, 0, 0] = top_line
    colours[:, 0, 1] = between_gluons
    colours[:, 1, 0] = between_gluons
    colours[:, 1, 1] = antitop_line
    colours[~from_first, :2] = colours[~from_first, 1::-1]  # exchange the two partons
    colours[:, [2, 3], 0] = top_line  # t and b
    colours[:, [7, 8], 1] = antitop_line  # t̄ and b̄
    return colours


def hard_process(
    events: Array, pdg_id: Array, sqrt_s: float, rng: np.random.Generator, spin_correlation: bool
) -> HardProcess:
    """Add incoming partons and a colour flow to the generator's events, (events, 10, 4).

    The scale is the top's transverse mass.
    """
    top = events[:, 0]
    parton = incoming_partons(events, sqrt_s, rng, spin_correlation)
    beams = beam_partons(events[:, TOPS].sum(axis=1))
    incoming = np.where(parton[:, None] == 0, _GLUON, np.column_stack([parton, -parton]))
    return HardProcess(
        momenta=np.concatenate([beams, events], axis=1),
        pdg_id=np.hstack([incoming, pdg_id]),
        colours=_colour_flow(top, beams, parton, rng),
        status=_STATUS,
        mothers=_MOTHERS,
        scale=np.hypot(kin.masses(top), kin.transverse_momenta(top)),
    )


def showers(hard: HardProcess, sqrt_s: float, rng: np.random.Generator) -> Iterator[Shower]:
    """Shower the events, and yield them in batches. One on which Pythia gives up is empty."""
    for _, records in showered(hard, sqrt_s, _SETTINGS, rng):
        yield Shower.of_records(records)


@inner_kernel
def _continues_decay(code: int, parent: int) -> bool:
    """Tell whether a particle belongs to a top's decay chain, if its parent does."""
    if code == parent:
        return True
    if abs(parent) == TOP:
        return abs(code) in (BOTTOM, W_BOSON)
    leptonic = 11 <= abs(code) <= 16 or code == PHOTON
    return leptonic and (abs(parent) == W_BOSON or 11 <= abs(parent) <= 16)


@kernel
def top_decays(shower: Shower) -> tuple[Array, Array, Array]:
    """Find the last copies in the tops' decay chains, which is about what NanoAOD keeps of them.

    Return a mask of those particles, each one's mother among its event's kept particles, and a mask
    of the products of τ decays.
    """
    size = len(shower.pdg_id)
    code = shower.pdg_id
    in_chain = np.zeros(size, np.bool_)
    from_tau = np.zeros(size, np.bool_)
    kept = np.zeros(size, np.bool_)
    mother = np.full(size, -1)
    place = np.full(size, -1)
    for event in range(len(shower.offsets) - 1):
        first, last = shower.offsets[event], shower.offsets[event + 1]
        for i in range(first, last):
            parent = first + shower.mother[i]
            descends = parent < i and in_chain[parent] and _continues_decay(code[i], code[parent])
            in_chain[i] = kept[i] = descends or abs(code[i]) == TOP
            if descends:
                if code[i] == code[parent]:
                    kept[parent] = False  # this is a later copy of it
                decayed = abs(code[parent]) == TAU and code[i] != code[parent]
                from_tau[i] = from_tau[parent] or (decayed and shower.status[i] in (91, -91))
        # Number the kept particles, and link each to its nearest kept ancestor.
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
