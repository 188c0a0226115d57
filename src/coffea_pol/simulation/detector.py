"""NanoAOD's collections for simulated events: a generator record, and a simple detector's view.

Arguments have the shape (events, particles), and (events, particles, 4) for momenta.
"""

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs import nanoaod_writer
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import ELECTRON, MUON, TAU
from coffea_pol.physics.resolution import smeared
from coffea_pol.simulation.rows import Rows
from coffea_pol.storage import trees

ISOLATED = 0.15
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
    return nanoaod_writer.collection(counts, flat, np.float32, **fields)


def showered_record(
    counts: Array, momenta: Array, pdg_id: Array, status: Array, mother: Array, from_tau: Array
) -> ak.Array:
    """Of flat arrays of last copies, with Pythia's statuses."""
    return nanoaod_writer.collection(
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
    return nanoaod_writer.lhe_particles(counts, flat, np.float32, **fields)


def inside(momenta: Array, pt_min: float, eta_max: float) -> Array:
    pt, eta = kin.transverse_momenta(momenta), kin.pseudorapidities(momenta)
    return (pt > pt_min) & (np.abs(eta) < eta_max)


def measured(momenta: Array, pdg_id: Array, rng: np.random.Generator) -> Array:
    return smeared(momenta, pdg_id, rng.normal(size=pdg_id.shape))


def lepton_collections(seen: Rows, isolation: Array, events: int) -> trees.Batch:
    """Electron and Muon. Every lepton in the detector's acceptance is found."""
    shared: dict[str, Array] = {
        "mass": np.zeros(len(isolation)),
        "pdgId": seen.pdg_id.astype(np.int32),
        "charge": -np.sign(seen.pdg_id).astype(np.int32),
    }
    electrons = (np.abs(seen.pdg_id) == ELECTRON) & inside(seen.momenta, 5, 2.5)
    muons = (np.abs(seen.pdg_id) == MUON) & inside(seen.momenta, 3, 2.7)
    muon_id = dict.fromkeys(("looseId", "mediumId", "tightId"), muons)
    quality, isolation = np.uint8(4) * (isolation < ISOLATED), isolation.astype(np.float32)
    return {
        "Electron": seen.collection(
            events, electrons, cutBased=quality, pfRelIso03_all=isolation, **shared
        ),
        "Muon": seen.collection(events, muons, pfRelIso04_all=isolation, **muon_id, **shared),
    }


def isolated_leptons(seen: Array, pdg_id: Array) -> trees.Batch:
    return lepton_collections(Rows.of_table(seen, pdg_id), np.zeros(pdg_id.size), len(pdg_id))


def missing_momentum(name: str, vector: Array) -> trees.Batch:
    pt, phi = kin.transverse_momenta(vector), kin.azimuths(vector)
    return {f"{name}_pt": pt.astype(np.float32), f"{name}_phi": phi.astype(np.float32)}
