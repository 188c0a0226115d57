"""The output columns `TTPair`, `TTSystem` and `GenTTPair`."""

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import ETA, INDEX, PDG_ID, PHI, Accepted
from coffea_pol.ttbar.expected_tops import SYSTEM_FIELDS
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.scores import Assignment
from coffea_pol.ttbar.selection import Selection

SIDES = ("plus", "minus")


def _by_side(template: str, values: Array, dtype: type) -> dict[str, Array]:
    """Split values of shape (events, 2) into the columns of ℓ⁺ and of ℓ⁻."""
    return {template.format(side): values[:, i].astype(dtype) for i, side in enumerate(SIDES)}


def delta_r(eta_difference: Array, phi_difference: Array) -> Array:
    """Compute ΔR from the differences of two objects' η and φ."""
    return np.hypot(eta_difference, (phi_difference + np.pi) % (2 * np.pi) - np.pi)


def _in_chosen_order(of_pairs: Array, best: Assignment) -> Array:
    """Take each scored event's row of an array of (pairs, 2, ...), with ℓ⁺'s jet first."""
    scored = best.status == Status.OK.value
    order = np.where(best.logit[scored, None] >= 0, [0, 1], [1, 0])
    return of_pairs[best.row[scored, None], order]


def assigned_jets(pairs: JetPairs, best: Assignment) -> Array:
    """Return the rows of ℓ⁺'s and ℓ⁻'s jets among the accepted ones, as (scored events, 2)."""
    return _in_chosen_order(pairs.jets, best)


def pair_values(selection: Selection, pairs: JetPairs, best: Assignment) -> dict[str, Array]:
    """Compute the fields of `TTPair` for the events that got a score."""
    scored = best.status == Status.OK.value
    jets = selection.jets.rows[assigned_jets(pairs, best)]
    leptons = selection.lepton_pairs[scored]
    # The candidates, unlike those rows, hold any smearing.
    sides = (
        _in_chosen_order(pairs.candidates.jets, best) + pairs.candidates.leptons[best.row[scored]]
    )
    separations = delta_r(jets[..., ETA] - leptons[..., ETA], jets[..., PHI] - leptons[..., PHI])
    return {
        "score": best.score[scored].astype(np.float32),
        "order_score": best.order_score[scored].astype(np.float32),
        **_by_side("jet_{}", jets[..., INDEX], np.int32),
        **_by_side("lepton_{}", leptons[..., INDEX], np.int32),
        **_by_side("lepton_{}_pdgId", leptons[..., PDG_ID], np.int32),
        **_by_side("m_bl_{}", kin.masses(sides), np.float32),
        **_by_side("delta_r_bl_{}", separations, np.float32),
    }


def system_columns(status: Array, rows: Array, assignment: Assignment) -> Columns:
    """Make `TTSystem` from an assignment that has tops.

    `status` is that of every event so far, and `rows` are the events of the assignment. The tops
    may come from a second model, whose range is its own.
    """
    assert assignment.system is not None
    status = status.copy()
    status[rows] = np.where(status[rows] == Status.OK.value, assignment.status, status[rows])
    has_tops = status[rows] == Status.OK.value
    values = {name: assignment.system[name][has_tops].astype(np.float32) for name in SYSTEM_FIELDS}
    return Columns(status, values)


def true_pair_columns(true_jets: Array, jets: Accepted) -> Columns:
    """Make `GenTTPair`, which has values where both b quarks have a jet of their own."""
    matched = (true_jets >= 0).all(axis=1) & np.not_equal(*true_jets.T)
    return Columns(
        statuses(len(matched), (~matched, Status.NO_CANDIDATE)),
        _by_side("jet_{}", jets.rows[true_jets[matched], INDEX], np.int32),
    )
