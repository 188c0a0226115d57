"""The true jet of each lepton, from the generator's mother links.

In the kernels, rows first:last of the `record` are one event, and `mothers` count from its start.
"""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.record import BOTTOM, NEUTRINOS, TOP, W_BOSON
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, delta_r2, from_pt_eta_phi, mass_of
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, TAU, Accepted, Particles
from coffea_pol.ttbar.selection import SelectedObjects

# The ΔR within which a selected lepton matches one in the record.
_LEPTON_CONE = 0.2


class TrueJets(NamedTuple):
    """What the generator says of each event.

    `jets`, (events, 2), are the rows of ℓ⁺'s and ℓ⁻'s jets among the accepted ones, or −1.
    `m_tt` is in GeV, and NaN if unknown.
    """

    jets: Array
    m_tt: Array


def right_and_swapped(true: Array, jets: Array) -> tuple[Array, Array]:
    """Return which rows of two jets are the true ones in the true order, and which in the other."""
    right = (true == jets).all(axis=1)
    swapped = (true == jets[:, ::-1]).all(axis=1)
    return right, swapped


@kernel
def _parent_top(record: Particles, mothers: Array, first: int, last: int, row: int) -> int:
    """Find the top that gave this lepton through only its own copies, a τ and a W; or −1."""
    lepton = record.pdg_id[row]
    charge = -np.sign(lepton)
    for _ in range(last - first):  # bounded, since a damaged record may hold a loop
        if not 0 <= mothers[row] < last - first:
            break
        row = first + mothers[row]
        code = record.pdg_id[row]
        if code == charge * TOP:
            return row
        if code != lepton and code != -charge * TAU and code != charge * W_BOSON:
            break
    return -1


@kernel
def _last_bottom(record: Particles, mothers: Array, first: int, last: int, top: int) -> int:
    """Find the last copy of the top's b quark; or −1. Of several daughters the hardest is it."""
    code = np.sign(record.pdg_id[top]) * BOTTOM
    row = top
    for _ in range(last - first):
        daughter = -1
        for i in range(first, last):
            descends = record.pdg_id[i] == code and mothers[i] == row - first
            if descends and (daughter < 0 or record.pt[i] > record.pt[daughter]):
                daughter = i
        if daughter < 0:
            break
        row = daughter
    return -1 if row == top else row


@kernel
def _bottom_by_charge(
    record: Particles, outgoing: Array, first: int, last: int, lepton_id: int
) -> int:
    """Find the b that goes with a lepton's charge; or −1.

    The process must be b b̄ and two leptons with their neutrinos.
    """
    charge = -np.sign(lepton_id)
    quark = -1
    bottoms = 0
    neutrinos = 0
    matching_neutrinos = 0
    for i in range(first, last):
        if not outgoing[i]:
            continue
        code = record.pdg_id[i]
        if abs(code) == BOTTOM:
            bottoms += 1
        if abs(code) in NEUTRINOS:
            neutrinos += 1
        if code == charge * (abs(lepton_id) + 1):
            matching_neutrinos += 1
        if code == charge * BOTTOM:
            quark = i
    return quark if bottoms == 2 and neutrinos == 2 and matching_neutrinos == 1 else -1


@kernel
def true_jets(
    record: Particles,
    mothers: Array,
    outgoing: Array,
    leptons: Accepted,
    jets: Accepted,
    chosen: SelectedObjects,
    cone: float,
) -> TrueJets:
    """Match each chosen lepton to a top, and that top's b quark to a jet.

    Just one clean jet must lie within ΔR = `cone` of the quark. Where a top is not in the record,
    the charges of the particles in the mask `outgoing` tell which quark it is.
    """
    jet_rows = np.full(chosen.leptons.shape, -1)
    m_tt = np.full(len(chosen.leptons), np.nan)
    for event in range(len(jet_rows)):
        if chosen.leptons[event, 0] < 0:
            continue
        first, last = record.offsets[event], record.offsets[event + 1]
        top_pair = (0.0, 0.0, 0.0, 0.0)
        top_count = 0
        for side in range(2):
            lepton = leptons.rows[chosen.leptons[event, side]]
            top = -1
            quark = -1
            for i in range(first, last):
                if top >= 0 or record.pdg_id[i] != lepton[PDG_ID]:
                    continue
                distance2 = delta_r2(record.eta[i], record.phi[i], lepton[ETA], lepton[PHI])
                if distance2 < _LEPTON_CONE**2:
                    top = _parent_top(record, mothers, first, last, i)
                    if top < 0 and outgoing[i]:
                        quark = _bottom_by_charge(record, outgoing, first, last, record.pdg_id[i])
            if top >= 0:
                quark = _last_bottom(record, mothers, first, last, top)
                top_count += 1
                pt, eta, phi = record.pt[top], record.eta[top], record.phi[top]
                top_pair = add(top_pair, from_pt_eta_phi(pt, eta, phi, record.mass[top]))
            if quark < 0:
                continue
            matches = 0
            for i in range(jets.offsets[event], jets.offsets[event + 1]):
                jet = jets.rows[i]
                distance2 = delta_r2(record.eta[quark], record.phi[quark], jet[ETA], jet[PHI])
                if chosen.clean[i] and distance2 < cone**2:
                    matches += 1
                    jet_rows[event, side] = i if matches == 1 else -1
        m_tt[event] = mass_of(top_pair) if top_count == 2 else np.nan
    return TrueJets(jets=jet_rows, m_tt=m_tt)
