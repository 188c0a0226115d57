"""The true jet of each lepton, from the decays of the generator's tops.

In the kernels, rows first:last of the `record` are one event, and `mothers` count from its start.
"""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import delta_r2
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, TAU, Accepted, Particles
from coffea_pol.ttbar.decays import (
    NO_ROW,
    Partons,
    hardest_daughter,
    mother_of,
    true_decay,
)
from coffea_pol.ttbar.selection import SelectedObjects

# The ΔR within which a selected lepton matches one in the record.
_LEPTON_CONE = 0.2


def right_and_swapped(true: Array, jets: Array) -> tuple[Array, Array]:
    """Return which rows of two jets are the true ones in the true order, and which in the other."""
    right = (true == jets).all(axis=1)
    swapped = (true == jets[:, ::-1]).all(axis=1)
    return right, swapped


@inner_kernel
def _is_near(record: Particles, row: int, chosen: Array, cone: float) -> bool:
    """Tell whether a particle lies within ΔR = `cone` of a row of the accepted objects."""
    return delta_r2(record.eta[row], record.phi[row], chosen[ETA], chosen[PHI]) < cone**2


@inner_kernel
def _matches_lepton(
    record: Particles, mothers: Array, first: int, last: int, true_lepton: int, chosen: Array
) -> bool:
    """Tell whether a chosen lepton lies along a W's lepton, a copy of it, or a τ's daughter."""
    if _is_near(record, true_lepton, chosen, _LEPTON_CONE):
        return True
    for start in range(first, last):
        code = record.pdg_id[start]
        if code != chosen[PDG_ID] or not _is_near(record, start, chosen, _LEPTON_CONE):
            continue
        row = start
        for _ in range(last - first):  # bounded, since a damaged record may hold a loop
            row = mother_of(mothers, first, last, row)
            if row == true_lepton:
                return True
            if row < 0 or (record.pdg_id[row] != code and abs(record.pdg_id[row]) != TAU):
                break
    return False


@inner_kernel
def _last_copy(record: Particles, mothers: Array, first: int, last: int, row: int) -> int:
    """Follow a quark through the shower. Of several daughters like it, the hardest is its copy."""
    for _ in range(last - first):
        daughter = hardest_daughter(record, mothers, first, last, row, record.pdg_id[row])
        if daughter < 0:
            break
        row = daughter
    return row


@inner_kernel
def _only_jet(
    record: Particles, quark: int, jets: Accepted, clean: Array, event: int, cone: float
) -> int:
    """Find the clean jet within ΔR = `cone` of a quark; or −1 unless there is just one."""
    found = NO_ROW
    for row in range(jets.offsets[event], jets.offsets[event + 1]):
        if clean[row] and _is_near(record, quark, jets.rows[row], cone):
            if found >= 0:
                return NO_ROW
            found = row
    return found


@kernel
def true_jets(
    partons: Partons,
    leptons: Accepted,
    jets: Accepted,
    chosen: SelectedObjects,
    cone: float,
) -> Array:
    """Match each chosen lepton to the top of its charge, and that top's b quark to a jet.

    Just one clean jet must lie within ΔR = `cone` of the quark's last copy. The result,
    (events, 2), has the rows of ℓ⁺'s and ℓ⁻'s jets among the accepted ones, or −1.
    """
    record = partons.particles
    mothers = partons.mothers
    jet_rows = np.full(chosen.leptons.shape, NO_ROW)
    for event in range(len(jet_rows)):
        if chosen.leptons[event, 0] < 0:
            continue
        first, last = record.offsets[event], record.offsets[event + 1]
        for side in range(2):
            decay = true_decay(partons, event, side)
            if decay.bottom < 0:
                continue
            lepton = leptons.rows[chosen.leptons[event, side]]
            if _matches_lepton(record, mothers, first, last, decay.lepton, lepton):
                quark = _last_copy(record, mothers, first, last, decay.bottom)
                jet_rows[event, side] = _only_jet(record, quark, jets, chosen.clean, event, cone)
    return jet_rows
