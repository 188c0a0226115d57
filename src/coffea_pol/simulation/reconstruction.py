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

# Of the jets, and of the cone in which a lepton's isolation is summed.
_RADIUS = 0.4
_DRESSING_CONE = 0.1
# For each component, in GeV. Pile-up varies from event to event.
_MET_RESOLUTION = (10.0, 30.0)
# The share of each flavour's jets above each threshold, roughly as for DeepJet's working points.
_TAG_THRESHOLDS = (0.0, 0.05, 0.3, 0.7, 1.0)
_TAG_RATES = {
    5: (1, 0.92, 0.78, 0.6, 0),
    4: (1, 0.45, 0.15, 0.03, 0),
    0: (1, 0.1, 0.012, 0.001, 0),
}


@kernel
def _sum_in_cone(
    event: Array, axes: Array, offsets: Array, directions: Array, values: Array, radius: float
) -> Array:
    """Sum, for each axis, the `values` of its event's particles within a ΔR.

    `axes` and `directions` have rows of η and φ. `event` is that of each axis, and `offsets`
    divides the particles among the events.
    """
    sums = np.zeros((len(event), values.shape[1]))
    for i in range(len(event)):
        for k in range(offsets[event[i]], offsets[event[i] + 1]):
            distance2 = delta_r2(axes[i, 0], axes[i, 1], directions[k, 0], directions[k, 1])
            if math.sqrt(distance2) < radius:
                for column in range(values.shape[1]):
                    sums[i, column] += values[k, column]
    return sums


def _sum_around(centres: Rows, others: Rows, values: Array, radius: float, events: int) -> Array:
    """Sum, for each centre, the `values`, (others, columns), of the others within a ΔR."""
    return _sum_in_cone(
        event=centres.event,
        axes=centres.directions(),
        offsets=others.offsets(events),
        directions=others.directions(),
        values=np.ascontiguousarray(values, float),
        radius=radius,
    )


def _leptons(visible: Rows, events: int) -> tuple[Rows, Array]:
    """Return the electrons and muons, and their relative isolation.

    Electrons take in the photons near them.
    """
    flavour = np.abs(visible.pdg_id)
    pt = kin.transverse_momenta(visible.momenta)
    bare = visible.where(np.isin(flavour, (ELECTRON, MUON)) & (pt > 5))
    photons = visible.where(flavour == PHOTON)
    radiated = _sum_around(bare, photons, photons.momenta, _DRESSING_CONE, events)
    momenta = bare.momenta + radiated * (np.abs(bare.pdg_id) == ELECTRON)[:, None]
    pt_in_cone = _sum_around(bare, visible, pt[:, None], _RADIUS, events)[:, 0]
    isolation = np.maximum(pt_in_cone / kin.transverse_momenta(momenta) - 1, 0)
    return bare._replace(momenta=kin.on_shell(momenta[:, :3], 0.0)), isolation


def _jets(visible: Rows, hadrons: Rows, events: int) -> Rows:
    """Cluster the visible particles into anti-kT jets above 10 GeV.

    As in NanoAOD the jets include the leptons. Their `pdg_id` is the heaviest flavour among the
    hadrons in the cone: 5, 4 or 0.
    """
    with missing_extra("sim", "jet clustering"):
        import fastjet

    components = ("px", "py", "pz", "E")
    flat = ak.zip(dict(zip(components, visible.momenta.T.copy(), strict=True)))
    particles = ak.unflatten(flat, np.diff(visible.offsets(events)))
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, _RADIUS)
    clustered = fastjet.ClusterSequence(particles, definition).inclusive_jets(10)
    momenta = np.column_stack([ak.to_numpy(ak.flatten(clustered[name])) for name in components])
    event = np.repeat(np.arange(events), ak.to_numpy(ak.num(clustered)))
    jets = Rows(event=event, momenta=momenta, pdg_id=np.zeros(len(event), np.uint8))
    return jets._replace(pdg_id=_hadron_flavours(jets, hadrons, events))


def _hadron_flavours(jets: Rows, hadrons: Rows, events: int) -> Array:
    """Return 5 for each jet with a bottom hadron in its cone, else 4 with a charmed one, else 0."""
    code = np.abs(hadrons.pdg_id)
    # A meson's heaviest quark is the hundreds of its code, and a baryon's is the thousands.
    quark = np.maximum(code // 100 % 10, code // 1000 % 10)
    heavy = (quark >= 4) & (kin.transverse_momenta(hadrons.momenta) > 5)
    is_charm_or_bottom = quark[heavy, None] == [4, 5]
    charm, bottom = _sum_around(jets, hadrons.where(heavy), is_charm_or_bottom, _RADIUS, events).T
    return np.select([bottom > 0, charm > 0], [5, 4], 0).astype(np.uint8)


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


def _mismeasured_pt(true: Rows, measured: Rows, counted: Array, events: int) -> Array:
    """Sum the true less the measured px and py of the `counted` objects, as (events, 2)."""
    difference = true._replace(momenta=true.momenta - measured.momenta)
    return difference.where(counted).transverse_sums(events)


def reconstruct(
    offsets: Array, momenta: Array, pdg_id: Array, status: Array, rng: np.random.Generator
) -> trees.Batch:
    """Build Electron, Muon, Jet, GenJet, MET and GenMET from whole generator records.

    Event i owns rows offsets[i]:offsets[i + 1] of the other arrays. `status` is Pythia's.
    """
    events = len(offsets) - 1
    event = np.repeat(np.arange(events), np.diff(offsets))
    record = Rows(event=event, momenta=momenta, pdg_id=pdg_id)
    final = record.where(status > 0)
    decayed_hadrons = record.where(status <= -81)
    is_neutrino = np.isin(np.abs(final.pdg_id), NEUTRINOS)
    visible = final.where(~is_neutrino & detector.within_cuts(final.momenta, pt_min=0, eta_max=5))
    true_leptons, isolation = _leptons(visible, events)
    true_jets = _jets(visible, decayed_hadrons, events)
    leptons = _measured(true_leptons, rng)
    jets = _measured(true_jets, rng)

    # A jet that is a lepton was measured as one. Any other lepton was measured with its jet.
    isolated = isolation < detector.MAX_ISOLATION
    hadronic = _sum_around(jets, true_leptons, isolated[:, None], _RADIUS, events)[:, 0] == 0
    true_met = final.where(is_neutrino).transverse_sums(events)
    met = true_met + rng.normal(size=(events, 2)) * rng.uniform(*_MET_RESOLUTION, (events, 1))
    met += _mismeasured_pt(true_leptons, leptons, isolated, events)
    met += _mismeasured_pt(true_jets, jets, hadronic, events)

    stored = detector.within_cuts(jets.momenta, pt_min=15, eta_max=4.7)
    tags = _tag_scores(jets.pdg_id, rng)
    return {
        **detector.lepton_collections(leptons, isolation, events),
        "Jet": jets.collection(events, stored, btagDeepFlavB=tags, hadronFlavour=jets.pdg_id),
        "GenJet": true_jets.collection(events, np.ones_like(stored), hadronFlavour=jets.pdg_id),
        **detector.missing_momentum("MET", met),
        **detector.missing_momentum("GenMET", true_met),
    }
