"""The dilepton selection: two leptons, MET, and tagged jets."""

import math
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector, delta_r2, mass_of
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, Accepted
from coffea_pol.ttbar.settings import TTbarCuts

# In GeV: the centre of the Z veto.
_M_Z = 91.1876


class SelectedObjects(NamedTuple):
    """Each event's two leptons and clean jets.

    Attributes:
        leptons: (events, 2), the rows of ℓ⁺ and ℓ⁻ among the accepted leptons, or −1.
        clean: A mask of the accepted jets that are clear of both leptons.
        clean_count: Each event's number of clean jets.
        tag_count: Each event's number of clean jets that are tagged.
        m_ll: The dilepton mass, in GeV.
        same_flavour: Whether the leptons are ee or μμ.
    """

    leptons: Array
    clean: Array
    clean_count: Array
    tag_count: Array
    m_ll: Array
    same_flavour: Array


@kernel
def _choose(leptons: Accepted, jets: Accepted, separation: float) -> SelectedObjects:
    """Find the events with just two leptons, of opposite charges, and clean their jets.

    A jet is clean if it is at least `separation` in ΔR from both leptons.
    """
    events = len(leptons.offsets) - 1
    chosen = SelectedObjects(
        leptons=np.full((events, 2), -1),
        clean=np.zeros(len(jets.rows), np.bool_),
        clean_count=np.zeros(events, np.int32),
        tag_count=np.zeros(events, np.int32),
        m_ll=np.zeros(events),
        same_flavour=np.zeros(events, np.bool_),
    )
    table = leptons.rows
    for event in range(events):
        first = leptons.offsets[event]
        if leptons.offsets[event + 1] - first != 2:
            continue
        plus = first
        minus = first + 1
        if table[plus, PDG_ID] * table[minus, PDG_ID] > 0:
            continue
        if table[plus, PDG_ID] > 0:
            plus, minus = minus, plus
        chosen.leptons[event, 0] = plus
        chosen.leptons[event, 1] = minus
        chosen.m_ll[event] = mass_of(add(as_vector(table[plus]), as_vector(table[minus])))
        chosen.same_flavour[event] = table[plus, PDG_ID] == -table[minus, PDG_ID]
        for i in range(jets.offsets[event], jets.offsets[event + 1]):
            jet = jets.rows[i]
            nearest2 = math.inf
            for k in (plus, minus):
                nearest2 = min(nearest2, delta_r2(jet[ETA], jet[PHI], table[k, ETA], table[k, PHI]))
            if nearest2 < separation**2:
                continue
            chosen.clean[i] = True
            chosen.clean_count[event] += 1
            if jet[PDG_ID] != 0:
                chosen.tag_count[event] += 1
    return chosen


def select(
    leptons: Accepted, jets: Accepted, met: Array, cuts: TTbarCuts, cutflow: Cutflow
) -> SelectedObjects:
    """Choose each event's leptons and clean jets, and apply the cuts to the cutflow.

    `met` is (events, 2): px and py, in GeV.
    """
    chosen = _choose(leptons, jets, cuts.jet_lepton_delta_r_min)
    met_min = np.where(chosen.same_flavour, cuts.met_min_same_flavour, cuts.met_min_emu)
    cutflow.require("exactly two leptons", np.diff(leptons.offsets) == 2)
    cutflow.require("opposite charges", chosen.leptons[:, 0] >= 0)
    cutflow.require("dilepton mass", chosen.m_ll >= cuts.m_ll_min)
    cutflow.require("Z veto", ~chosen.same_flavour | (np.abs(chosen.m_ll - _M_Z) >= cuts.z_veto))
    cutflow.require("MET", np.hypot(*met.T) >= met_min)
    cutflow.require("two jets", chosen.clean_count >= 2)
    if cuts.tags_min:
        name = "two b tags" if cuts.tags_min == 2 else "one b tag"
        cutflow.require(name, chosen.tag_count >= cuts.tags_min)
    return chosen
