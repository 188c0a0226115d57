"""The best four-lepton candidate of each event, and the cuts of Eq. 22 on it."""

import math
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector, delta_r2, mass_of
from coffea_pol.physics.particles import ELECTRON, ETA, MUON, PDG_ID, PHI, PT, Accepted
from coffea_pol.zz.constants import M_Z
from coffea_pol.zz.settings import ZZCuts


class Candidates(NamedTuple):
    """`rows` points into the accepted leptons: ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻. `channel` is −1 for none."""

    rows: Array
    channel: Array


@kernel
def best_candidates(leptons: Accepted) -> Candidates:
    """The two pairs with the smallest Σ|m − M_Z|. Boson 1 is e⁺e⁻, or else the nearer to M_Z."""
    offsets, table = leptons.offsets, leptons.rows
    events = len(offsets) - 1
    rows, channel = np.zeros((events, 4), np.int64), np.full(events, -1, np.int8)
    most = 0
    for event in range(events):
        most = max(most, offsets[event + 1] - offsets[event])
    plus, minus = np.empty(most * most // 4, np.int64), np.empty(most * most // 4, np.int64)
    distance = np.empty(len(plus))
    for event in range(events):
        first, last = offsets[event], offsets[event + 1]
        if last - first < 4:
            continue
        pairs = 0
        for i in range(first, last):
            for k in range(first, last):
                if table[i, PDG_ID] < 0 and table[k, PDG_ID] == -table[i, PDG_ID]:
                    plus[pairs], minus[pairs] = i, k
                    mass = mass_of(add(as_vector(table[i]), as_vector(table[k])))
                    distance[pairs] = abs(mass - M_Z)
                    pairs += 1
        best, one, two = math.inf, -1, -1
        for a in range(pairs):
            for b in range(a if distance[a] < best else 0):
                if distance[a] + distance[b] < best and plus[a] != plus[b] and minus[a] != minus[b]:
                    best, one, two = distance[a] + distance[b], a, b
        if one < 0:
            continue
        flavour_one, flavour_two = table[minus[one], PDG_ID], table[minus[two], PDG_ID]
        if flavour_one != flavour_two:
            channel[event], swap = 0, flavour_one == MUON
        else:
            channel[event] = 1 if flavour_one == ELECTRON else 2
            swap = distance[two] < distance[one]
        if swap:
            one, two = two, one
        rows[event, 0], rows[event, 1] = plus[one], minus[one]
        rows[event, 2], rows[event, 3] = plus[two], minus[two]
    return Candidates(rows, channel)


@kernel
def _measure(table: Array, candidates: Candidates) -> Array:
    """The two largest pT, the least ΔR², both pair masses and m4l, as (6, events)."""
    out = np.zeros((6, len(candidates.channel)))
    for event in range(out.shape[1]):
        if candidates.channel[event] < 0:
            continue
        rows = candidates.rows[event]
        leading, subleading, closest = 0.0, 0.0, math.inf
        for a in range(4):
            i = rows[a]
            leading, subleading = (
                max(leading, table[i, PT]),
                max(subleading, min(leading, table[i, PT])),
            )
            for b in range(a):
                k = rows[b]
                closest = min(
                    closest, delta_r2(table[i, ETA], table[i, PHI], table[k, ETA], table[k, PHI])
                )
        z1 = add(as_vector(table[rows[0]]), as_vector(table[rows[1]]))
        z2 = add(as_vector(table[rows[2]]), as_vector(table[rows[3]]))
        out[0, event], out[1, event], out[2, event] = leading, subleading, closest
        out[3, event], out[4, event], out[5, event] = mass_of(z1), mass_of(z2), mass_of(add(z1, z2))
    return out


def acceptance(cuts: ZZCuts) -> list[tuple[float, float]]:
    return [(cuts.electron_pt_min, cuts.electron_eta_max), (cuts.muon_pt_min, cuts.muon_eta_max)]


def select(leptons: Accepted, cuts: ZZCuts, cutflow: Cutflow) -> Candidates:
    """The candidate is chosen first and cut on afterwards, so a cut never changes the pairing."""
    candidates = best_candidates(leptons)
    leading, subleading, closest2, mass_1, mass_2, m4l = _measure(leptons.rows, candidates)
    low, high = cuts.pair_mass_min, cuts.pair_mass_max
    cutflow.require("four leptons", np.diff(leptons.offsets) >= 4)
    cutflow.require("two same-flavour opposite-charge pairs", candidates.channel >= 0)
    cutflow.require(
        "leading lepton pT", (leading > cuts.leading_pt_min) & (subleading > cuts.subleading_pt_min)
    )
    cutflow.require("lepton separation", closest2 > cuts.delta_r_min**2)
    cutflow.require(
        "pair masses", (mass_1 > low) & (mass_1 < high) & (mass_2 > low) & (mass_2 < high)
    )
    cutflow.require("four-lepton mass", m4l > cuts.m4l_min)
    return candidates


@kernel
def momenta_of(table: Array, rows: Array) -> Array:
    """(events, 4, 4)."""
    out = np.empty((len(rows), 4, 4))
    for event in range(len(rows)):
        for lepton in range(4):
            for component in range(4):
                out[event, lepton, component] = table[rows[event, lepton], component]
    return out
