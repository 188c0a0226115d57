"""The true jet of each lepton, from the generator's mother links."""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.record import BOTTOM, NEUTRINOS, TOP, W_BOSON
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, delta_r2, from_pt_eta_phi, mass_of
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, TAU, Accepted, Particles
from coffea_pol.ttbar.selection import Chosen

_LEPTON_CONE = 0.2


class Truth(NamedTuple):
    """`jets`, (events, 2), are the accepted jets of ℓ⁺ and ℓ⁻, or −1. `m_tt` is NaN if unknown."""

    jets: Array
    m_tt: Array


def right_and_swapped(true: Array, jets: Array) -> tuple[Array, Array]:
    """Which rows of two jets are the true ones in the true order, and which in the other."""
    return (true == jets).all(axis=1), (true == jets[:, ::-1]).all(axis=1)


@kernel
def _parent_top(p: Particles, mothers: Array, first: int, last: int, row: int) -> int:
    """The top that gave this lepton through nothing but its own copies, a τ and a W; or −1."""
    lepton = p.pdg_id[row]
    charge = -np.sign(lepton)
    for _ in range(last - first):  # bounded, since a damaged record may hold a loop
        if not 0 <= mothers[row] < last - first:
            break
        row = first + mothers[row]
        code = p.pdg_id[row]
        if code == charge * TOP:
            return row
        if code != lepton and code != -charge * TAU and code != charge * W_BOSON:
            break
    return -1


@kernel
def _last_bottom(p: Particles, mothers: Array, first: int, last: int, top: int) -> int:
    """The last copy of the top's b quark; or −1. Of several daughters the hardest is the copy."""
    code, row = np.sign(p.pdg_id[top]) * BOTTOM, top
    for _ in range(last - first):
        daughter = -1
        for i in range(first, last):
            descends = p.pdg_id[i] == code and mothers[i] == row - first
            if descends and (daughter < 0 or p.pt[i] > p.pt[daughter]):
                daughter = i
        if daughter < 0:
            break
        row = daughter
    return -1 if row == top else row


@kernel
def _bottom_by_charge(p: Particles, outgoing: Array, first: int, last: int, lepton: int) -> int:
    """The b of a lepton's charge, if the process is b b̄ and two leptons with their neutrinos."""
    quark, bottoms, neutrinos, partners = -1, 0, 0, 0
    for i in range(first, last):
        if outgoing[i]:
            code = p.pdg_id[i]
            bottoms += abs(code) == BOTTOM
            neutrinos += abs(code) in NEUTRINOS
            partners += code == -np.sign(lepton) * (abs(lepton) + 1)
            quark = i if code == -np.sign(lepton) * BOTTOM else quark
    return quark if bottoms == 2 and neutrinos == 2 and partners == 1 else -1


@kernel
def true_jets(
    p: Particles,
    mothers: Array,
    outgoing: Array,
    leptons: Accepted,
    jets: Accepted,
    chosen: Chosen,
    cone: float,
) -> Truth:
    """A lepton must match one from a top, and that top's b quark just one clean jet in the cone.

    Where a top is not in the record, the charges of the `outgoing` particles tell.
    """
    found, m_tt = np.full(chosen.leptons.shape, -1), np.full(len(chosen.leptons), np.nan)
    for event in range(len(found)):
        if chosen.leptons[event, 0] < 0:
            continue
        first, last = p.offsets[event], p.offsets[event + 1]
        pair, tops = (0.0, 0.0, 0.0, 0.0), 0
        for side in range(2):
            lepton, top, quark = leptons.rows[chosen.leptons[event, side]], -1, -1
            for i in range(first, last):
                if top >= 0 or p.pdg_id[i] != lepton[PDG_ID]:
                    continue
                if delta_r2(p.eta[i], p.phi[i], lepton[ETA], lepton[PHI]) < _LEPTON_CONE**2:
                    top = _parent_top(p, mothers, first, last, i)
                    if top < 0 and outgoing[i]:
                        quark = _bottom_by_charge(p, outgoing, first, last, p.pdg_id[i])
            if top >= 0:
                quark, tops = _last_bottom(p, mothers, first, last, top), tops + 1
                pair = add(pair, from_pt_eta_phi(p.pt[top], p.eta[top], p.phi[top], p.mass[top]))
            if quark < 0:
                continue
            matches = 0
            for i in range(jets.offsets[event], jets.offsets[event + 1]):
                distance2 = delta_r2(
                    p.eta[quark], p.phi[quark], jets.rows[i, ETA], jets.rows[i, PHI]
                )
                if chosen.clean[i] and distance2 < cone**2:
                    matches += 1
                    found[event, side] = i if matches == 1 else -1
        m_tt[event] = mass_of(pair) if tops == 2 else np.nan
    return Truth(found, m_tt)
