"""What a perfect detector would see of hadronised events: leptons, anti-kT jets and MET."""

import math
from typing import NamedTuple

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
from coffea_pol.simulation.pythia import Shower
from coffea_pol.simulation.rows import Rows

# Of the jets, and of the cone in which a lepton's isolation is summed.
RADIUS = 0.4
_DRESSING_CONE = 0.1


class ParticleLevel(NamedTuple):
    """The true objects of a batch of events.

    Attributes:
        leptons: The electrons and muons.
        isolation: Each lepton's relative isolation.
        jets: The jets, whose `pdg_id` is their flavour: 5, 4 or 0.
        met: The neutrinos' summed px and py, as (events, 2).
    """

    leptons: Rows
    isolation: Array
    jets: Rows
    met: Array

    @property
    def events(self) -> int:
        """The number of events."""
        return len(self.met)

    @property
    def isolated(self) -> Array:
        """A mask of the isolated leptons."""
        return self.isolation < detector.MAX_ISOLATION

    def hadronic(self) -> Array:
        """Return a mask of the jets that hold no isolated lepton."""
        leptons = sum_around(self.jets, self.leptons, self.isolated[:, None], RADIUS, self.events)
        return leptons[:, 0] == 0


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


def sum_around(centres: Rows, others: Rows, values: Array, radius: float, events: int) -> Array:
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
    radiated = sum_around(bare, photons, photons.momenta, _DRESSING_CONE, events)
    momenta = bare.momenta + radiated * (np.abs(bare.pdg_id) == ELECTRON)[:, None]
    pt_in_cone = sum_around(bare, visible, pt[:, None], RADIUS, events)[:, 0]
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
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, RADIUS)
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
    charm, bottom = sum_around(jets, hadrons.where(heavy), is_charm_or_bottom, RADIUS, events).T
    return np.select([bottom > 0, charm > 0], [5, 4], 0).astype(np.uint8)


def _rows(shower: Shower, keep: Array) -> Rows:
    """Return the particles of the records that are inside a mask."""
    event = np.repeat(np.arange(len(shower.offsets) - 1), np.diff(shower.offsets))
    return Rows(event=event, momenta=shower.momenta, pdg_id=shower.pdg_id).where(keep)


def final_state(shower: Shower) -> tuple[Rows, Rows]:
    """Return the visible particles within |η| < 5, and the neutrinos."""
    final = _rows(shower, shower.status > 0)
    is_neutrino = np.isin(np.abs(final.pdg_id), NEUTRINOS)
    in_detector = detector.within_cuts(final.momenta, pt_min=0, eta_max=5)
    return final.where(~is_neutrino & in_detector), final.where(is_neutrino)


def true_objects(shower: Shower) -> ParticleLevel:
    """Find the leptons, jets and MET in whole generator records."""
    events = len(shower.offsets) - 1
    visible, neutrinos = final_state(shower)
    decayed_hadrons = _rows(shower, shower.status <= -81)
    leptons, isolation = _leptons(visible, events)
    jets = _jets(visible, decayed_hadrons, events)
    return ParticleLevel(leptons, isolation, jets, neutrinos.transverse_sums(events))
