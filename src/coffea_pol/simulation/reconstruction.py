"""NanoAOD's collections from hadronised events, and the standard detector that measures them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.simulation import detector
from coffea_pol.simulation.particle_level import ParticleLevel, true_objects
from coffea_pol.simulation.pythia import Shower
from coffea_pol.simulation.rows import Rows
from coffea_pol.storage import trees

# The least pT of a stored jet in GeV, and its largest |η|.
JET_PT_MIN = 15.0
JET_ETA_MAX = 4.7
# For each component, in GeV. Pile-up varies from event to event.
_MET_RESOLUTION = (10.0, 30.0)
# The share of each flavour's jets above each threshold, roughly as for DeepJet's working points.
_TAG_THRESHOLDS = (0.0, 0.05, 0.3, 0.7, 1.0)
_TAG_RATES = {
    5: (1, 0.92, 0.78, 0.6, 0),
    4: (1, 0.45, 0.15, 0.03, 0),
    0: (1, 0.1, 0.012, 0.001, 0),
}


class DetectorOutput(NamedTuple):
    """What a detector made of a batch of events.

    Attributes:
        leptons: The electrons and muons that it found.
        isolation: Each of those leptons' relative isolation.
        jets: The measured jets, whose `pdg_id` is their flavour.
        tags: Each of those jets' b-tag score.
        met: The measured px and py, as (events, 2).
        true_jets: The jets before the measurement, with any underlying event.
    """

    leptons: Rows
    isolation: Array
    jets: Rows
    tags: Array
    met: Array
    true_jets: Rows


Response = Callable[[ParticleLevel, np.random.Generator], DetectorOutput]


def _tag_scores(flavour: Array, rng: np.random.Generator) -> Array:
    """Draw a b-tag score for each jet, such that its flavour passes at the `_TAG_RATES`."""
    quantile = rng.random(len(flavour))
    scores = [
        np.interp(quantile, 1 - np.array(rates), _TAG_THRESHOLDS) for rates in _TAG_RATES.values()
    ]
    return np.select([flavour == code for code in _TAG_RATES], scores).astype(np.float32)


def _measured(true: Rows, rng: np.random.Generator) -> Rows:
    """Smear the objects with the detector's resolutions."""
    return true._replace(momenta=detector.measured(true.momenta, true.pdg_id, rng))


def mismeasured_pt(true: Rows, measured: Rows, counted: Array, events: int) -> Array:
    """Sum the true less the measured px and py of the `counted` objects, as (events, 2)."""
    difference = true._replace(momenta=true.momenta - measured.momenta)
    return difference.where(counted).transverse_sums(events)


def standard_response(true: ParticleLevel, rng: np.random.Generator) -> DetectorOutput:
    """Measure the events with one fixed detector, which has no underlying event or pile-up."""
    events = true.events
    leptons = _measured(true.leptons, rng)
    jets = _measured(true.jets, rng)
    met = true.met + rng.normal(size=(events, 2)) * rng.uniform(*_MET_RESOLUTION, (events, 1))
    # A jet that is a lepton was measured as one. Any other lepton was measured with its jet.
    met += mismeasured_pt(true.leptons, leptons, true.isolated, events)
    met += mismeasured_pt(true.jets, jets, true.hadronic(), events)
    tags = _tag_scores(jets.pdg_id, rng)
    return DetectorOutput(leptons, true.isolation, jets, tags, met, true.jets)


def reconstruct(shower: Shower, respond: Response, rng: np.random.Generator) -> trees.Batch:
    """Build Electron, Muon, Jet, GenJet, MET and GenMET from whole generator records."""
    true = true_objects(shower)
    seen = respond(true, rng)
    events = true.events
    jets = seen.jets
    true_jets = seen.true_jets
    stored = detector.within_cuts(jets.momenta, JET_PT_MIN, JET_ETA_MAX)
    all_true = np.ones(len(true_jets.event), bool)
    return {
        **detector.lepton_collections(seen.leptons, seen.isolation, events),
        "Jet": jets.collection(events, stored, btagDeepFlavB=seen.tags, hadronFlavour=jets.pdg_id),
        "GenJet": true_jets.collection(events, all_true, hadronFlavour=true_jets.pdg_id),
        **detector.missing_momentum("MET", seen.met),
        **detector.missing_momentum("GenMET", true.met),
    }
