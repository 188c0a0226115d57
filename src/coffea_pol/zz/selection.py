"""The best four-lepton candidate of each event, and the cuts of the ZZ paper's Eq. 22 on it."""

import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.diboson.candidates import ChosenLeptons
from coffea_pol.diboson.constants import M_Z
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector, delta_r2, mass_of
from coffea_pol.physics.particles import ELECTRON, ETA, MUON, PDG_ID, PHI, PT, Accepted
from coffea_pol.zz.constants import CHANNELS
from coffea_pol.zz.settings import ZZCuts

_2E2MU = CHANNELS.index("2e2mu")
_4E = CHANNELS.index("4e")
_4MU = CHANNELS.index("4mu")


@kernel
def best_candidates(leptons: Accepted) -> ChosenLeptons:
    """Choose the two same-flavour, opposite-charge pairs with the smallest Σ|m − M_Z|.

    The order is ℓ₁⁺, ℓ₁⁻, ℓ₂⁺, ℓ₂⁻. Boson 1 is the e⁺e⁻ pair if the flavours differ, and otherwise
    the nearer to M_Z.
    """
    offsets = leptons.offsets
    table = leptons.rows
    events = len(offsets) - 1
    rows = np.zeros((events, 4), np.int64)
    channel = np.full(events, -1, np.int8)

    # For each pair of one event: the rows of its ℓ⁺ and ℓ⁻, and its |m − M_Z|.
    most_leptons = 0
    for event in range(events):
        most_leptons = max(most_leptons, offsets[event + 1] - offsets[event])
    most_pairs = most_leptons * most_leptons // 4
    plus = np.empty(most_pairs, np.int64)
    minus = np.empty(most_pairs, np.int64)
    distance = np.empty(most_pairs)

    for event in range(events):
        first, last = offsets[event], offsets[event + 1]
        if last - first < 4:
            continue
        pair_count = 0
        for i in range(first, last):
            for k in range(first, last):
                if table[i, PDG_ID] < 0 and table[k, PDG_ID] == -table[i, PDG_ID]:
                    plus[pair_count] = i
                    minus[pair_count] = k
                    mass = mass_of(add(as_vector(table[i]), as_vector(table[k])))
                    distance[pair_count] = abs(mass - M_Z)
                    pair_count += 1

        least = math.inf
        pair_1 = pair_2 = -1
        for a in range(pair_count):
            if distance[a] >= least:
                continue
            for b in range(a):
                summed = distance[a] + distance[b]
                if summed < least and plus[a] != plus[b] and minus[a] != minus[b]:
                    least = summed
                    pair_1 = a
                    pair_2 = b
        if pair_1 < 0:
            continue

        flavour_1 = table[minus[pair_1], PDG_ID]
        flavour_2 = table[minus[pair_2], PDG_ID]
        if flavour_1 != flavour_2:
            channel[event] = _2E2MU
            swap = flavour_1 == MUON
        else:
            channel[event] = _4E if flavour_1 == ELECTRON else _4MU
            swap = distance[pair_2] < distance[pair_1]
        if swap:
            pair_1, pair_2 = pair_2, pair_1
        rows[event, 0] = plus[pair_1]
        rows[event, 1] = minus[pair_1]
        rows[event, 2] = plus[pair_2]
        rows[event, 3] = minus[pair_2]
    return ChosenLeptons(rows=rows, channel=channel)


@kernel
def _cut_variables(table: Array, candidates: ChosenLeptons) -> Array:
    """Compute the two largest pT, the least ΔR², both pair masses and m4l, as (6, events)."""
    out = np.zeros((6, len(candidates.channel)))
    for event in range(out.shape[1]):
        if candidates.channel[event] < 0:
            continue
        rows = candidates.rows[event]
        leading = 0.0
        subleading = 0.0
        closest2 = math.inf
        for a in range(4):
            i = rows[a]
            subleading = max(subleading, min(leading, table[i, PT]))
            leading = max(leading, table[i, PT])
            for b in range(a):
                k = rows[b]
                distance2 = delta_r2(table[i, ETA], table[i, PHI], table[k, ETA], table[k, PHI])
                closest2 = min(closest2, distance2)
        z1 = add(as_vector(table[rows[0]]), as_vector(table[rows[1]]))
        z2 = add(as_vector(table[rows[2]]), as_vector(table[rows[3]]))
        out[0, event] = leading
        out[1, event] = subleading
        out[2, event] = closest2
        out[3, event] = mass_of(z1)
        out[4, event] = mass_of(z2)
        out[5, event] = mass_of(add(z1, z2))
    return out


def acceptance(cuts: ZZCuts) -> list[tuple[float, float]]:
    """Return the least pT and the largest |η| of electrons and of muons, as `accept` takes them."""
    return [(cuts.electron_pt_min, cuts.electron_eta_max), (cuts.muon_pt_min, cuts.muon_eta_max)]


def select(leptons: Accepted, cuts: ZZCuts, cutflow: Cutflow) -> ChosenLeptons:
    """Choose each event's candidate, and apply the cuts to the cutflow.

    The candidate is chosen first and cut on afterwards, so a cut never changes the pairing.
    """
    candidates = best_candidates(leptons)
    leading, subleading, closest2, mass_1, mass_2, m4l = _cut_variables(leptons.rows, candidates)
    low = cuts.pair_mass_min
    high = cuts.pair_mass_max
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
