"""Simulated dilepton tt̄ events as NanoAOD's branches, with Pythia's shower or without."""

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import ELECTRON, MUON, TAU
from coffea_pol.simulation import detector
from coffea_pol.simulation.reconstruction import reconstruct
from coffea_pol.simulation.rows import Rows
from coffea_pol.storage import trees
from coffea_pol.ttbar.constants import M_BOTTOM, Masses
from coffea_pol.ttbar.simulation.generator import LEPTONS, NEUTRINOS, QUARKS, generate
from coffea_pol.ttbar.simulation.shower import Shower, hard_process, showers, top_decays

# Every τ is made to decay to an electron or a muon, so τ events come at that share of their rate.
_LEPTONIC_TAU = 0.352
_TAG_EFFICIENCY = 0.8
_MET_RESOLUTION = 15.0


def _codes(count: int, rates: dict[int, float], rng: np.random.Generator) -> Array:
    shares = np.array([*rates.values()]) / sum(rates.values())
    plus, minus = rng.choice([*rates], (2, count), p=shares)
    codes = (6, 5, 24, -plus, plus + 1, -6, -5, -24, minus, -minus - 1)
    return np.column_stack(np.broadcast_arrays(*codes))


def unshowered_events(
    count: int, sqrt_s: float, masses: Masses, rng: np.random.Generator
) -> trees.Batch:
    """The jets are the b quarks, and there are no τ leptons."""
    momenta, pdg_id = (
        generate(count, sqrt_s, rng, masses),
        _codes(count, {ELECTRON: 1, MUON: 1}, rng),
    )
    jets, pair = (detector.measured(momenta[:, i], pdg_id[:, i], rng) for i in (QUARKS, LEPTONS))
    met = -(jets + pair).sum(axis=1)[:, :2] + rng.normal(0, _MET_RESOLUTION, (count, 2))
    tags = (rng.random((count, 2)) < _TAG_EFFICIENCY).astype(np.float32)
    seen, true = (Rows.of_table(p, pdg_id[:, QUARKS]) for p in (jets, momenta[:, QUARKS]))
    mass, flavour = np.full(2 * count, M_BOTTOM), np.full(2 * count, 5, np.uint8)
    stored, hard = detector.inside(seen.momenta, 15, 4.7), kin.transverse_momenta(true.momenta) > 10
    status, mother = np.array([[2, 1, 2, 1, 1] * 2, [-1, 0, 0, 2, 2, -1, 5, 5, 7, 7]])
    return {
        "genWeight": np.ones(count, np.float32),
        **detector.isolated_leptons(pair, pdg_id[:, LEPTONS]),
        "Jet": seen.collection(count, stored, mass=mass, btagDeepFlavB=tags.ravel()),
        "GenJet": true.collection(count, hard, mass=mass, hadronFlavour=flavour),
        **detector.missing_momentum("MET", met),
        **detector.missing_momentum("GenMET", momenta[:, NEUTRINOS].sum(axis=1)),
        "GenPart": detector.gen_record(momenta, pdg_id, status, mother),
        "LHEPart": detector.lhe_record(momenta, pdg_id, status, mother),
    }


def _branches(shower: Shower, rng: np.random.Generator) -> trees.Batch:
    kept, mother, from_tau = top_decays(shower)
    counts = np.diff(np.searchsorted(np.flatnonzero(kept), shower.offsets))
    particles = shower.momenta, shower.pdg_id, shower.status
    record = (column[kept] for column in (*particles, mother, from_tau))
    return {
        **reconstruct(shower.offsets, *particles, rng),
        "GenPart": detector.showered_record(counts, *record),
    }


def showered_events(
    count: int, sqrt_s: float, masses: Masses, rng: np.random.Generator
) -> trees.Batch:
    pdg_id = _codes(count, {ELECTRON: 1, MUON: 1, TAU: _LEPTONIC_TAU}, rng)
    hard = hard_process(generate(count, sqrt_s, rng, masses), pdg_id, sqrt_s, rng)
    parts = [_branches(shower, rng) for shower in showers(hard, sqrt_s, rng)]
    status, mother = np.array(hard.status), np.array(hard.mothers)[:, 0] - 1
    return {
        "genWeight": np.ones(count, np.float32),
        **{
            name: (ak if isinstance(first, ak.Array) else np).concatenate([p[name] for p in parts])
            for name, first in parts[0].items()
        },
        "LHEPart": detector.lhe_record(hard.momenta, hard.pdg_id, status, mother),
    }
