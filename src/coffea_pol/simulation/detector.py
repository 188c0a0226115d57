"""NanoAOD's collections for simulated events: a generator record, and a simple detector's view.

Unless a function says otherwise, PDG codes have the shape (events, particles), and momenta
(events, particles, 4), in GeV.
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

# The jets' energy resolution adds this share of the recoil's pT to that of MET.
_RECOIL_RESOLUTION = 0.1
# A lepton is isolated if its relative isolation is below this.
MAX_ISOLATION = 0.15
# isPrompt, fromHardProcess and isLastCopy; then also isHardProcess and isFirstCopy.
_LAST_COPY_FLAGS = 1 << 0 | 1 << 8 | 1 << 13
_STATUS_FLAGS = _LAST_COPY_FLAGS | 1 << 7 | 1 << 12
# isTauDecayProduct, its prompt and direct kinds, and isLastCopy.
_TAU_PRODUCT_FLAGS = 0b1111 << 2 | 1 << 13
# Pythia's status for each Les Houches one: incoming, outgoing and intermediate.
_PYTHIA_STATUS = {-1: 21, 1: 1, 2: 22}


def _flatten(
    momenta: Array, pdg_id: Array, **in_every_event: Array
) -> tuple[Array, Array, dict[str, Array]]:
    """Return the particle counts, the momenta as (rows, 4), and the other fields of the rows.

    Each array of `in_every_event` is (particles,), and is repeated for each event.
    """
    events, particles = pdg_id.shape
    flat = momenta.reshape(-1, 4)
    mass = kin.masses(flat)
    fields = {name: np.tile(values, events) for name, values in in_every_event.items()}
    fields["pdgId"] = pdg_id.ravel().astype(np.int32)
    fields["mass"] = np.where(mass < 0.01, 0, mass)  # rounding gives the massless a small mass
    return np.full(events, particles), flat, fields


def gen_record(momenta: Array, pdg_id: Array, status: Array, mother: Array) -> ak.Array:
    """Build `GenPart` for events without a shower.

    `status`, which is the Les Houches one, and `mother` are (particles,): alike in all events.
    """
    counts, flat, fields = _flatten(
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
    """Build `GenPart` for showered events, from flat arrays of last copies.

    `counts` has each event's number of rows, and `status` is Pythia's.
    """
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
    """Build `LHEPart`. `status` and `mother` are (particles,): alike in all events."""
    counts, flat, fields = _flatten(
        momenta, pdg_id, status=status.astype(np.int16), firstMotherIdx=mother.astype(np.int16)
    )
    return nanoaod_writer.lhe_particles(counts, flat, np.float32, **fields)


def within_cuts(momenta: Array, pt_min: float, eta_max: float) -> Array:
    """Return a mask of the momenta, (..., 4), above a pT and below an |η|."""
    pt = kin.transverse_momenta(momenta)
    eta = kin.pseudorapidities(momenta)
    return (pt > pt_min) & (np.abs(eta) < eta_max)


def measured(momenta: Array, pdg_id: Array, rng: np.random.Generator) -> Array:
    """Smear the momenta with the detector's resolution for each kind of particle."""
    return smeared(momenta, pdg_id, rng.normal(size=pdg_id.shape))


def met_noise(recoil: Array, resolution: Array | float, rng: np.random.Generator) -> Array:
    """Draw the error of MET, (events, 2), for events whose hadrons have this pT."""
    width = np.hypot(resolution, _RECOIL_RESOLUTION * recoil)
    return width[:, None] * rng.normal(size=(len(recoil), 2))


def is_seen_muon(momenta: Array, pdg_id: Array) -> Array:
    """Mark the muons inside the detector's acceptance."""
    return (np.abs(pdg_id) == MUON) & within_cuts(momenta, pt_min=3, eta_max=2.7)


def lepton_collections(leptons: Rows, isolation: Array, events: int) -> trees.Batch:
    """Build `Electron` and `Muon` from measured leptons and their relative isolation.

    Those outside the detector's acceptance are left out.
    """
    common: dict[str, Array] = {
        "mass": np.zeros(len(isolation)),
        "pdgId": leptons.pdg_id.astype(np.int32),
        "charge": -np.sign(leptons.pdg_id).astype(np.int32),
    }
    flavour = np.abs(leptons.pdg_id)
    is_electron = (flavour == ELECTRON) & within_cuts(leptons.momenta, pt_min=5, eta_max=2.5)
    is_muon = is_seen_muon(leptons.momenta, leptons.pdg_id)
    # NanoAOD's 4 is the tight working point, and 0 fails them all.
    electron_id = np.where(isolation < MAX_ISOLATION, 4, 0).astype(np.uint8)
    muon_id = dict.fromkeys(("looseId", "mediumId", "tightId"), is_muon)
    isolation = isolation.astype(np.float32)
    return {
        "Electron": leptons.collection(
            events, is_electron, cutBased=electron_id, pfRelIso03_all=isolation, **common
        ),
        "Muon": leptons.collection(events, is_muon, pfRelIso04_all=isolation, **muon_id, **common),
    }


def isolated_leptons(momenta: Array, pdg_id: Array) -> trees.Batch:
    """Build `Electron` and `Muon` from measured leptons that have nothing around them."""
    leptons = Rows.of_table(momenta, pdg_id)
    return lepton_collections(leptons, isolation=np.zeros(pdg_id.size), events=len(pdg_id))


def missing_momentum(name: str, vector: Array) -> trees.Batch:
    """Build the branches `<name>_pt` and `<name>_phi` from each event's px and py."""
    pt = kin.transverse_momenta(vector)
    phi = kin.azimuths(vector)
    return {f"{name}_pt": pt.astype(np.float32), f"{name}_phi": phi.astype(np.float32)}
