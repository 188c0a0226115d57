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

_M_Z = 91.1876


class Chosen(NamedTuple):
    """`leptons` are the rows of ℓ⁺ and ℓ⁻ among the accepted ones, or −1.

    `clean` marks the accepted jets that are clear of both leptons.
    """

    leptons: Array
    clean: Array
    clean_count: Array
    tag_count: Array
    m_ll: Array
    same_flavour: Array


@kernel
def _choose(leptons: Accepted, jets: Accepted, separation: float) -> Chosen:
    events = len(leptons.offsets) - 1
    chosen = Chosen(
        np.full((events, 2), -1),
        np.zeros(len(jets.rows), np.bool_),
        np.zeros(events, np.int32),
        np.zeros(events, np.int32),
        np.zeros(events),
        np.zeros(events, np.bool_),
    )
    table = leptons.rows
    for event in range(events):
        plus, minus = leptons.offsets[event], leptons.offsets[event] + 1
        if leptons.offsets[event + 1] - plus != 2 or table[plus, PDG_ID] * table[minus, PDG_ID] > 0:
            continue
        if table[plus, PDG_ID] > 0:
            plus, minus = minus, plus
        chosen.leptons[event, 0], chosen.leptons[event, 1] = plus, minus
        chosen.m_ll[event] = mass_of(add(as_vector(table[plus]), as_vector(table[minus])))
        chosen.same_flavour[event] = table[plus, PDG_ID] == -table[minus, PDG_ID]
        for i in range(jets.offsets[event], jets.offsets[event + 1]):
            jet, nearest2 = jets.rows[i], math.inf
            for k in (plus, minus):
                nearest2 = min(nearest2, delta_r2(jet[ETA], jet[PHI], table[k, ETA], table[k, PHI]))
            if nearest2 < separation**2:
                continue
            chosen.clean[i] = True
            chosen.clean_count[event] += 1
            chosen.tag_count[event] += jet[PDG_ID] != 0
    return chosen


def select(
    leptons: Accepted, jets: Accepted, met: Array, cuts: TTbarCuts, cutflow: Cutflow
) -> Chosen:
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
