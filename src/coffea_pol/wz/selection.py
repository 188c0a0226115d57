"""The three-lepton candidate of each event, and the cuts of ATLAS's region on it."""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.diboson.candidates import ChosenLeptons
from coffea_pol.diboson.constants import M_Z
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import add, as_vector, delta_r2, mass_of
from coffea_pol.physics.particles import ETA, MUON, PDG_ID, PHI, PT, Accepted
from coffea_pol.wz.settings import WZCuts, WZRegion


@inner_kernel
def channel_of(table: Array, rows: Array) -> int:
    """Find the index into CHANNELS of one event's three rows of the accepted leptons."""
    muons = 0
    for row in rows:
        muons += abs(table[row, PDG_ID]) == MUON
    return muons


@kernel
def _best_candidates(leptons: Accepted, pt_min: float) -> tuple[ChosenLeptons, Array]:
    """Choose the same-flavour, opposite-charge pair nearest M_Z, and the hardest other lepton.

    Only leptons above `pt_min` can be chosen. Also returns the largest pT of any that is left.
    """
    table = leptons.rows
    events = len(leptons.offsets) - 1
    rows = np.zeros((events, 3), np.int64)
    channel = np.full(events, -1, np.int8)
    further_pt = np.zeros(events)
    for event in range(events):
        first, last = leptons.offsets[event], leptons.offsets[event + 1]
        if last - first < 3:
            continue
        least = math.inf
        plus = minus = -1
        for i in range(first, last):
            for k in range(first, last):
                is_pair = table[i, PDG_ID] < 0 and table[k, PDG_ID] == -table[i, PDG_ID]
                if is_pair and min(table[i, PT], table[k, PT]) > pt_min:
                    distance = abs(mass_of(add(as_vector(table[i]), as_vector(table[k]))) - M_Z)
                    if distance < least:
                        least = distance
                        plus = i
                        minus = k
        hardest = -1
        hardest_pt = 0.0
        for i in range(first, last):
            if i != plus and i != minus:
                further_pt[event] = max(further_pt[event], min(hardest_pt, table[i, PT]))
                if table[i, PT] > hardest_pt:
                    hardest = i
                    hardest_pt = table[i, PT]
        if plus >= 0 and hardest_pt > pt_min:
            rows[event, 0] = hardest
            rows[event, 1] = plus
            rows[event, 2] = minus
            channel[event] = channel_of(table, rows[event])
    return ChosenLeptons(rows=rows, channel=channel), further_pt


@inner_kernel
def _distance2(table: Array, i: int, k: int) -> float:
    return delta_r2(table[i, ETA], table[i, PHI], table[k, ETA], table[k, PHI])


@kernel
def _cut_variables(table: Array, candidates: ChosenLeptons, met: Array) -> Array:
    """Compute what `apply_region` cuts on, as (9, events). They are 0 without a candidate."""
    out = np.zeros((9, len(candidates.channel)))
    for event in range(out.shape[1]):
        if candidates.channel[event] < 0:
            continue
        lw, plus, minus = candidates.rows[event]
        missing_pt = math.hypot(met[event, 0], met[event, 1])
        along_met = table[lw, 0] * met[event, 0] + table[lw, 1] * met[event, 1]
        out[0, event] = table[lw, PT]
        out[1, event] = min(table[plus, PT], table[minus, PT])
        out[2, event] = mass_of(add(as_vector(table[plus]), as_vector(table[minus])))
        out[3, event] = _distance2(table, plus, minus)
        out[4, event] = min(_distance2(table, lw, plus), _distance2(table, lw, minus))
        out[5, event] = math.sqrt(max(2 * (table[lw, PT] * missing_pt - along_met), 0.0))
        out[6, event] = missing_pt
        for row in (lw, plus, minus):
            of_flavour = 8 if abs(table[row, PDG_ID]) == MUON else 7
            out[of_flavour, event] = max(out[of_flavour, event], abs(table[row, ETA]))
    return out


def apply_region(
    leptons: Accepted, candidates: ChosenLeptons, met: Array, region: WZRegion, cutflow: Cutflow
) -> None:
    """Apply the region's cuts to the cutflow. `met` is (events, 2)."""
    variables = _cut_variables(leptons.rows, candidates, np.ascontiguousarray(met, float))
    w_pt, z_pt, z_mass, within_z2, from_w2, mt, missing_pt, electron_eta, muon_eta = variables
    is_hard = (w_pt > region.w_lepton_pt_min) & (z_pt > region.z_lepton_pt_min)
    is_central = (electron_eta <= region.electron_eta_max) & (muon_eta <= region.muon_eta_max)
    is_separated = (within_z2 > region.z_delta_r_min**2) & (from_w2 > region.w_delta_r_min**2)
    cutflow.require("a Z pair and a third lepton", candidates.channel >= 0)
    cutflow.require("lepton pT and η", is_hard & is_central)
    cutflow.require("lepton separation", is_separated)
    cutflow.require("Z mass", np.abs(z_mass - M_Z) < region.z_window)
    cutflow.require("W transverse mass", mt >= region.mt_w_min)
    cutflow.require("MET", missing_pt >= region.met_min)


def _least_candidate_pt(cuts: WZCuts) -> float:
    return min(cuts.w_lepton_pt_min, cuts.z_lepton_pt_min)


def acceptance(cuts: WZCuts) -> list[tuple[float, float]]:
    """Return the least pT and the largest |η| of the electrons and muons that can matter."""
    pt_min = _least_candidate_pt(cuts)
    if cuts.fourth_lepton_pt_max is not False:
        pt_min = min(pt_min, cuts.fourth_lepton_pt_max)
    return [(pt_min, cuts.electron_eta_max), (pt_min, cuts.muon_eta_max)]


def select(leptons: Accepted, met: Array, cuts: WZCuts, cutflow: Cutflow) -> ChosenLeptons:
    """Choose each event's candidate, and apply the cuts to the cutflow.

    The candidate is chosen first and cut on afterwards, so a cut never changes the W's lepton.
    """
    candidates, further_pt = _best_candidates(leptons, _least_candidate_pt(cuts))
    cutflow.require("three leptons", np.diff(leptons.offsets) >= 3)
    apply_region(leptons, candidates, met, cuts, cutflow)
    if cuts.fourth_lepton_pt_max is not False:
        cutflow.require("no fourth lepton", further_pt <= cuts.fourth_lepton_pt_max)
    return candidates


def charges(leptons: Accepted, rows: Array) -> Array:
    """Return the W's charge, from the candidates' rows, (events, 3)."""
    return -np.sign(leptons.rows[rows[:, 0], PDG_ID]).astype(np.int8)
