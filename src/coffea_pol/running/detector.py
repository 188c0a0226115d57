"""NanoAOD's collections for simulated events: a generator record, and a simple detector's view.

Arguments have the shape (events, particles), and (events, particles, 4) for momenta.
"""

import awkward as ak
import numpy as np

from coffea_pol.core import kinematics as kin
from coffea_pol.core.kinematics import Array
from coffea_pol.core.particles import ELECTRON, MUON, TAU
from coffea_pol.core.resolution import smeared
from coffea_pol.running import trees

# isPrompt, fromHardProcess and isLastCopy; then also isHardProcess and isFirstCopy.
_LAST_COPY_FLAGS = 1 << 0 | 1 << 8 | 1 << 13
_STATUS_FLAGS = _LAST_COPY_FLAGS | 1 << 7 | 1 << 12
# isTauDecayProduct, its prompt and direct kinds, and isLastCopy.
_TAU_PRODUCT_FLAGS = 0b1111 << 2 | 1 << 13
_PYTHIA_STATUS = {-1: 21, 1: 1, 2: 22}


def _rows(momenta: Array, pdg_id: Array, **same: Array) -> tuple[Array, Array, dict[str, Array]]:
    """Counts, flat momenta and fields. Every event has the same values of `same`."""
    (events, size), flat = pdg_id.shape, momenta.reshape(-1, 4)
    mass = kin.masses(flat)
    fields = {name: np.tile(values, events) for name, values in same.items()}
    fields |= {"pdgId": pdg_id.ravel().astype(np.int32), "mass": np.where(mass < 0.01, 0, mass)}
    return np.full(events, size), flat, fields


def gen_record(momenta: Array, pdg_id: Array, status: Array, mother: Array) -> ak.Array:
    """`status` is the Les Houches one."""
    counts, flat, fields = _rows(
        momenta,
        pdg_id,
        status=np.array([_PYTHIA_STATUS[s] for s in status], np.int32),
        statusFlags=np.full(len(status), _STATUS_FLAGS, np.uint16),
        genPartIdxMother=mother.astype(np.int16),
    )
    return trees.collection(counts, flat, np.float32, **fields)


def showered_record(
    counts: Array, momenta: Array, pdg_id: Array, status: Array, mother: Array, from_tau: Array
) -> ak.Array:
    """Of flat arrays of last copies, with Pythia's statuses."""
    return trees.collection(
        counts,
        momenta,
        np.float32,
        mass=kin.masses(momenta),
        pdgId=pdg_id.astype(np.int32),
        status=np.select([status > 0, np.abs(pdg_id) == TAU], [1, 2], -status).astype(np.int32),
        statusFlags=np.where(from_tau, _TAU_PRODUCT_FLAGS, _LAST_COPY_FLAGS).astype(np.uint16),
        genPartIdxMother=mother.astype(np.int16),
    )


def lhe_record(momenta: Array, pdg_id: Array, status: Array, mother: Array) -> ak.Array:
    counts, flat, fields = _rows(
        momenta, pdg_id, status=status.astype(np.int16), firstMotherIdx=mother.astype(np.int16)
    )
    return trees.lhe_particles(counts, flat, np.float32, **fields)


def by_falling_pt(
    momenta: Array, keep: Array, mass: float, **fields: Array | np.generic
) -> ak.Array:
    order = np.argsort(-kin.transverse_momenta(momenta), axis=1)
    keep = np.take_along_axis(keep, order, axis=1)
    rows = np.nonzero(keep)[0], order[keep]
    columns = {name: np.broadcast_to(v, keep.shape)[rows] for name, v in fields.items()}
    columns["mass"] = np.full(len(rows[0]), mass)
    return trees.collection(keep.sum(axis=1), momenta[rows], np.float32, **columns)


def inside(momenta: Array, pt_min: float, eta_max: float) -> Array:
    pt, eta = kin.transverse_momenta(momenta), kin.pseudorapidities(momenta)
    return (pt > pt_min) & (np.abs(eta) < eta_max)


def measured(momenta: Array, pdg_id: Array, rng: np.random.Generator) -> Array:
    return smeared(momenta, pdg_id, rng.normal(size=pdg_id.shape))


def leptons_in_acceptance(seen: Array, pdg_id: Array) -> tuple[Array, Array]:
    """Which are electrons, and which muons, that the detector finds."""
    flavour = np.abs(pdg_id)
    return (flavour == ELECTRON) & inside(seen, 5, 2.5), (flavour == MUON) & inside(seen, 3, 2.7)


def lepton_collections(seen: Array, pdg_id: Array) -> trees.Batch:
    """Electron and Muon. Every lepton in the detector's acceptance is found and identified."""
    shared = {"pdgId": pdg_id.astype(np.int32), "charge": -np.sign(pdg_id).astype(np.int32)}
    electrons, muons = leptons_in_acceptance(seen, pdg_id)
    muon_id = dict.fromkeys(("looseId", "mediumId", "tightId"), np.True_)
    isolated = np.float32(0)
    return {
        "Electron": by_falling_pt(
            seen, electrons, 0.0, cutBased=np.uint8(4), pfRelIso03_all=isolated, **shared
        ),
        "Muon": by_falling_pt(seen, muons, 0.0, pfRelIso04_all=isolated, **muon_id, **shared),
    }


def missing_momentum(name: str, vector: Array) -> trees.Batch:
    pt, phi = kin.transverse_momenta(vector), kin.azimuths(vector)
    return {f"{name}_pt": pt.astype(np.float32), f"{name}_phi": phi.astype(np.float32)}
