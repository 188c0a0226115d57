"""Simulated dilepton tt̄ events as NanoAOD's branches, with Pythia's shower or without."""

from functools import partial

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.inputs.record import BOTTOM, TOP, W_BOSON
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import ELECTRON, MUON, TAU
from coffea_pol.simulation import detector
from coffea_pol.simulation.pythia import Shower
from coffea_pol.simulation.reconstruction import Response, reconstruct, standard_response
from coffea_pol.simulation.rows import Rows
from coffea_pol.simulation.underlying_event import UnderlyingEvents
from coffea_pol.simulation.varied_detectors import varied_response
from coffea_pol.storage import trees
from coffea_pol.ttbar.constants import M_BOTTOM, Masses
from coffea_pol.ttbar.simulation.generator import LEPTONS, NEUTRINOS, QUARKS, generate
from coffea_pol.ttbar.simulation.settings import TTbarSimulationSettings
from coffea_pol.ttbar.simulation.shower import hard_process, showers, top_decays

# Every τ is made to decay to an electron or a muon, so τ events come at that share of their rate.
_LEPTONIC_TAU = 0.352
# These two are for events without a shower. The resolution is that of each component, in GeV.
_TAG_EFFICIENCY = 0.8
_MET_RESOLUTION = 15.0
# Well outside 15 GeV and |η| = 2.5, since the shower's recoil moves the leptons.
_FILTER_PT_MIN = 10.0
_FILTER_ETA_MAX = 2.8


def _pdg_ids(count: int, rates: dict[int, float], rng: np.random.Generator) -> Array:
    """Draw both leptons' flavours at these rates, and return all PDG codes, as (events, 10)."""
    shares = np.array(list(rates.values())) / sum(rates.values())
    plus, minus = rng.choice(list(rates), (2, count), p=shares)
    top_side = (TOP, BOTTOM, W_BOSON, -plus, plus + 1)
    antitop_side = (-TOP, -BOTTOM, -W_BOSON, minus, -minus - 1)
    return np.column_stack(np.broadcast_arrays(*top_side, *antitop_side))


def _partons(count: int, settings: TTbarSimulationSettings, rng: np.random.Generator) -> Array:
    """Generate this many events that pass any lepton filter, as (events, 10, 4)."""
    masses = Masses(top=settings.m_top)
    kept = np.empty((0, 10, 4))
    while len(kept) < count:
        # With the filter a surplus saves further rounds.
        trials = 3 * count // 2 if settings.lepton_filter else count
        events = generate(
            trials, settings.sqrt_s, rng, masses, spin_correlation=settings.spin_correlation
        )
        if settings.lepton_filter:
            accepted = detector.within_cuts(events[:, LEPTONS], _FILTER_PT_MIN, _FILTER_ETA_MAX)
            events = events[accepted.all(axis=1)]
        kept = np.concatenate([kept, events])
    return kept[:count]


def unshowered_events(
    count: int, settings: TTbarSimulationSettings, rng: np.random.Generator
) -> trees.Batch:
    """Generate the branches of events in which the jets are the b quarks. No lepton is a τ."""
    momenta = _partons(count, settings, rng)
    pdg_id = _pdg_ids(count, {ELECTRON: 1, MUON: 1}, rng)
    status = np.array([2, 1, 2, 1, 1] * 2)
    mother = np.array([-1, 0, 0, 2, 2, -1, 5, 5, 7, 7])

    jet_momenta = detector.measured(momenta[:, QUARKS], pdg_id[:, QUARKS], rng)
    leptons = detector.measured(momenta[:, LEPTONS], pdg_id[:, LEPTONS], rng)
    met = -(jet_momenta + leptons).sum(axis=1)[:, :2] + rng.normal(0, _MET_RESOLUTION, (count, 2))
    tags = (rng.random((count, 2)) < _TAG_EFFICIENCY).astype(np.float32)

    jets = Rows.of_table(jet_momenta, pdg_id[:, QUARKS])
    true_jets = Rows.of_table(momenta[:, QUARKS], pdg_id[:, QUARKS])
    stored = detector.within_cuts(jets.momenta, pt_min=15, eta_max=4.7)
    true_stored = kin.transverse_momenta(true_jets.momenta) > 10
    mass = np.full(2 * count, M_BOTTOM)
    flavour = np.full(2 * count, BOTTOM, np.uint8)
    return {
        "genWeight": np.ones(count, np.float32),
        **detector.isolated_leptons(leptons, pdg_id[:, LEPTONS]),
        "Jet": jets.collection(count, stored, mass=mass, btagDeepFlavB=tags.ravel()),
        "GenJet": true_jets.collection(count, true_stored, mass=mass, hadronFlavour=flavour),
        **detector.missing_momentum("MET", met),
        **detector.missing_momentum("GenMET", momenta[:, NEUTRINOS].sum(axis=1)),
        "GenPart": detector.gen_record(momenta, pdg_id, status, mother),
        "LHEPart": detector.lhe_record(momenta, pdg_id, status, mother),
    }


def detector_response(settings: TTbarSimulationSettings, rng: np.random.Generator) -> Response:
    """Return the detector that the settings ask for, for showered events."""
    if not settings.varied_detectors:
        return standard_response
    return partial(varied_response, UnderlyingEvents.generate(settings.sqrt_s, rng))


def _branches(shower: Shower, respond: Response, rng: np.random.Generator) -> trees.Batch:
    """Build the detector's collections and a thinned `GenPart` from one batch of showers."""
    kept, mother, from_tau = top_decays(shower)
    kept_offsets = np.searchsorted(np.flatnonzero(kept), shower.offsets)
    gen_particles = detector.showered_record(
        counts=np.diff(kept_offsets),
        momenta=shower.momenta[kept],
        pdg_id=shower.pdg_id[kept],
        status=shower.status[kept],
        mother=mother[kept],
        from_tau=from_tau[kept],
    )
    return {**reconstruct(shower, respond, rng), "GenPart": gen_particles}


def _concatenate(batches: list[trees.Batch]) -> trees.Batch:
    """Join batches branch by branch, keeping plain arrays in NumPy."""
    joined = {}
    for name, first in batches[0].items():
        library = ak if isinstance(first, ak.Array) else np
        joined[name] = library.concatenate([batch[name] for batch in batches])
    return joined


def showered_events(
    count: int, settings: TTbarSimulationSettings, respond: Response, rng: np.random.Generator
) -> trees.Batch:
    """Generate the branches of events with Pythia's shower, hadrons and leptonic τ decays."""
    pdg_id = _pdg_ids(count, {ELECTRON: 1, MUON: 1, TAU: _LEPTONIC_TAU}, rng)
    momenta = _partons(count, settings, rng)
    hard = hard_process(momenta, pdg_id, settings.sqrt_s, rng, settings.spin_correlation)
    batches = [_branches(shower, respond, rng) for shower in showers(hard, settings.sqrt_s, rng)]
    first_mother = np.array(hard.mothers)[:, 0] - 1  # NanoAOD counts from 0
    return {
        "genWeight": np.ones(count, np.float32),
        **_concatenate(batches),
        "LHEPart": detector.lhe_record(
            hard.momenta, hard.pdg_id, np.array(hard.status), first_mother
        ),
    }
