"""A simple detector for hadronised events: isolated leptons, anti-kT jets, b tags and MET."""

import math

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import missing_extra
from coffea_pol.inputs.record import NEUTRINOS, PHOTON
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import delta_r2
from coffea_pol.physics.particles import ELECTRON, MUON
from coffea_pol.simulation import detector
from coffea_pol.simulation.rows import Rows
from coffea_pol.storage import trees

_RADIUS = 0.4
_DRESSING_CONE = 0.1
# For each component, in GeV. Pile-up varies from event to event.
_MET_RESOLUTION = (10.0, 30.0)
# The share of each flavour's jets above each threshold, roughly as for DeepJet's working points.
_TAG_THRESHOLDS = (0.0, 0.05, 0.3, 0.7, 1.0)
_TAG_RATES = {5: (1, 0.92, 0.78, 0.6, 0), 4: (1, 0.45, 0.15, 0.03, 0), 0: (1, 0.1, 0.012, 0.001, 0)}


@kernel
def _sum_in_cone(
    event: Array, axes: Array, offsets: Array, directions: Array, values: Array, radius: float
) -> Array:
    sums = np.zeros((len(event), values.shape[1]))
    for i in range(len(event)):
        for k in range(offsets[event[i]], offsets[event[i] + 1]):
            distance2 = delta_r2(axes[i, 0], axes[i, 1], directions[k, 0], directions[k, 1])
            if math.sqrt(distance2) < radius:
                for column in range(values.shape[1]):
                    sums[i, column] += values[k, column]
    return sums


def _around(centres: Rows, others: Rows, values: Array, radius: float, events: int) -> Array:
    """For each centre, the sum of the `values`, (others, columns), of the others near it."""
    near = others.offsets(events), others.directions(), np.ascontiguousarray(values, float)
    return _sum_in_cone(centres.event, centres.directions(), *near, radius)


def _leptons(visible: Rows, events: int) -> tuple[Rows, Array]:
    """Electrons take in the photons near them. Also gives the relative isolation."""
    flavour, pt = np.abs(visible.pdg_id), kin.transverse_momenta(visible.momenta)
    bare = visible.where(np.isin(flavour, (ELECTRON, MUON)) & (pt > 5))
    photons = visible.where(flavour == PHOTON)
    radiated = _around(bare, photons, photons.momenta, _DRESSING_CONE, events)
    momenta = bare.momenta + radiated * (np.abs(bare.pdg_id) == ELECTRON)[:, None]
    in_cone = _around(bare, visible, pt[:, None], _RADIUS, events)[:, 0]
    isolation = np.maximum(in_cone / kin.transverse_momenta(momenta) - 1, 0)
    return bare._replace(momenta=kin.on_shell(momenta[:, :3], 0.0)), isolation


def _jets(visible: Rows, hadrons: Rows, events: int) -> Rows:
    """As in NanoAOD they include the leptons. `pdg_id` is the heaviest flavour in the cone."""
    with missing_extra("sim", "jet clustering"):
        import fastjet

    components = ("px", "py", "pz", "E")
    flat = ak.zip(dict(zip(components, visible.momenta.T.copy(), strict=True)))
    particles = ak.unflatten(flat, np.diff(visible.offsets(events)))
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, _RADIUS)
    found = fastjet.ClusterSequence(particles, definition).inclusive_jets(10)
    momenta = np.column_stack([ak.to_numpy(ak.flatten(found[name])) for name in components])
    event = np.repeat(np.arange(events), ak.to_numpy(ak.num(found)))
    jets = Rows(event, momenta, np.zeros(len(event), np.uint8))
    code = np.abs(hadrons.pdg_id)
    quark = np.maximum(code // 100 % 10, code // 1000 % 10)
    heavy = (quark >= 4) & (kin.transverse_momenta(hadrons.momenta) > 5)
    charm, bottom = _around(
        jets, hadrons.where(heavy), quark[heavy, None] == [4, 5], _RADIUS, events
    ).T
    return jets._replace(pdg_id=np.select([bottom > 0, charm > 0], [5, 4], 0).astype(np.uint8))


def _tag_scores(flavour: Array, rng: np.random.Generator) -> Array:
    drawn = rng.random(len(flavour))
    scores = [np.interp(drawn, 1 - np.array(r), _TAG_THRESHOLDS) for r in _TAG_RATES.values()]
    return np.select([flavour == code for code in _TAG_RATES], scores).astype(np.float32)


def reconstruct(
    offsets: Array, momenta: Array, pdg_id: Array, status: Array, rng: np.random.Generator
) -> trees.Batch:
    """Electron, Muon, Jet, GenJet, MET and GenMET, from whole records with Pythia's statuses."""
    events = len(offsets) - 1
    record = Rows(np.repeat(np.arange(events), np.diff(offsets)), momenta, pdg_id)
    final = record.where(status > 0)
    unseen = np.isin(np.abs(final.pdg_id), NEUTRINOS)
    visible = final.where(~unseen & detector.inside(final.momenta, 0, 5))
    leptons, isolation = _leptons(visible, events)
    true_jets = _jets(visible, record.where(status <= -81), events)
    seen, jets = (
        rows._replace(momenta=detector.measured(rows.momenta, rows.pdg_id, rng))
        for rows in (leptons, true_jets)
    )

    # A jet that is a lepton was measured as one. Any other lepton was measured with its jet.
    alone = isolation < detector.ISOLATED
    hadronic = _around(jets, leptons, alone[:, None], _RADIUS, events)[:, 0] == 0
    true_met = final.where(unseen).transverse_sums(events)
    met = true_met + rng.normal(size=(events, 2)) * rng.uniform(*_MET_RESOLUTION, (events, 1))
    for true, measured, counted in ((leptons, seen, alone), (true_jets, jets, hadronic)):
        lost = true._replace(momenta=true.momenta - measured.momenta)
        met += lost.where(counted).transverse_sums(events)

    flavour = {"hadronFlavour": jets.pdg_id}
    stored, tags = detector.inside(jets.momenta, 15, 4.7), _tag_scores(jets.pdg_id, rng)
    return {
        **detector.lepton_collections(seen, isolation, events),
        "Jet": jets.collection(events, stored, btagDeepFlavB=tags, **flavour),
        "GenJet": true_jets.collection(events, np.ones_like(stored), **flavour),
        **detector.missing_momentum("MET", met),
        **detector.missing_momentum("GenMET", true_met),
    }
