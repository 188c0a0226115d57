"""Delphes's own ROOT format, with its generator particles."""

import functools

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import BTag, Level, MetSettings
from coffea_pol.inputs.beams import agreed_energy
from coffea_pol.inputs.branches import Branches, moved_vector
from coffea_pol.inputs.collection import PrefixedCollection, from_polar
from coffea_pol.inputs.record import BOTTOM, PHOTON, GeneratorRecord, two_partons
from coffea_pol.inputs.source import COLLECTION_SETTINGS, LEPTON_ID_SETTINGS, LEPTON_KINDS, Source
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.matching import jets_holding
from coffea_pol.physics.particles import ELECTRON, TAU, Particles

# Delphes's names for NanoAOD's fields.
_SPELLINGS = {
    "pt": "PT",
    "eta": "Eta",
    "phi": "Phi",
    "mass": "Mass",
    "charge": "Charge",
    "pdgId": "PID",
    "status": "Status",
}
_PROTON = 2212
_TAU_NEUTRINO = 16
# The PDG codes between these two are those of hadrons.
_BELOW_HADRONS = 100
_ABOVE_HADRONS = 1_000_000
# The status of an incoming parton, in Pythia's record and in an LHE file's.
_PYTHIA_INCOMING = 21
_LHE_INCOMING = -1
# A generator-level jet is a b jet if a b hadron above this pT, in GeV, lies within it.
_HADRON_PT_MIN = 5.0


def is_delphes(branches: Branches) -> bool:
    """Recognise the format by its branches."""
    return bool(branches.first_of(("Muon.PT", "Electron.PT", "Jet.PT")))


class _DelphesCollection(PrefixedCollection):
    """`Muon.PT`, `Muon.Eta` and so on. Leptons have no mass there, and count as massless."""

    def branch(self, field: str) -> str:
        return f"{self._prefix}.{_SPELLINGS.get(field, field)}"

    def __contains__(self, field: str) -> bool:
        return field == "mass" or super().__contains__(field)

    def jagged(self, field: str) -> ak.Array:
        if super().__contains__(field):
            return super().jagged(field)
        return ak.zeros_like(self._first_coordinate)


@kernel
def _ancestry(offsets: Array, codes: Array, mothers: Array, wanted: Array) -> tuple[Array, Array]:
    """Mark the wanted particles that are prompt, and those that come from a prompt τ."""
    prompt = np.zeros_like(wanted)
    from_tau = np.zeros_like(wanted)
    for event in range(len(offsets) - 1):
        first = offsets[event]
        size = offsets[event + 1] - first
        for particle in range(first, first + size):
            if not wanted[particle]:
                continue
            ancestor = particle
            after_tau = False
            after_hadron = False
            for _ in range(size):  # bounded, since a damaged record may hold a loop
                if not 0 <= mothers[ancestor] < size:
                    break
                ancestor = first + mothers[ancestor]
                code = abs(codes[ancestor])
                after_tau |= code == TAU
                if _BELOW_HADRONS < code < _ABOVE_HADRONS:
                    # The beams are hadrons too, but have no mother.
                    after_hadron = mothers[ancestor] >= 0
                    break
            prompt[particle] = not after_hadron and not after_tau
            from_tau[particle] = not after_hadron and after_tau
    return prompt, from_tau


class Delphes(Source):
    """A chunk of a Delphes file. The detector card has already identified its objects."""

    default_btag = BTag(name="BTag", threshold=0)
    weight_branch = "Event.Weight"
    unskimmed = True

    def _collection(self, name: str) -> _DelphesCollection:
        return _DelphesCollection(self.branches, name)

    def _read_level(self) -> Level:
        return "reco"

    def _read_weights(self) -> Array | None:
        if "Event.Weight" in self.branches:
            return self.branches.per_event("Event.Weight")
        self.choose("weight", 1, "this Delphes file has no Event.Weight")
        return np.ones(self.count)

    def _read_sqrt_s(self) -> tuple[Array | float | None, str]:
        """Find √s from the two protons with which the generator's record starts, if it does."""
        if not (self.has_record("gen") and "Particle.Pz" in self.branches):
            return None, ""
        codes = self.branches.head("Particle.PID")[:, :2]
        pz = self.branches.head("Particle.Pz")[:, :2]
        beam_pz = pz[ak.sum(codes == _PROTON, axis=1) == 2]
        estimates = 2 * np.sqrt(np.abs(ak.to_numpy(ak.prod(beam_pz, axis=1))))
        return agreed_energy(estimates), "from the beams in the generator's record"

    def partons_of_first_events(self) -> Array | None:
        if not self.has_record("gen"):
            return None
        status = self.branches.head("Particle.Status")
        return two_partons(
            self.branches.head("Particle.PID"), status, [_PYTHIA_INCOMING, _LHE_INCOMING]
        )

    def identity(self) -> dict[str, Array]:
        if "Event.Number" not in self.branches:
            return {}
        return {"event": self.branches.per_event("Event.Number").astype(np.uint64)}

    def has_record(self, level: str) -> bool:
        return level == "gen" and "Particle.PID" in self.branches

    def _read_record(self, level: str) -> GeneratorRecord:
        """Read the particles without pile-up. No flag marks the prompt ones; their mothers tell."""
        if level != "gen":
            raise InputError(f"{self.origin}: a Delphes file has the levels reco and gen only")
        collection = self._collection("Particle")
        particles = collection.particles(collection["pdgId"])
        if "IsPU" in collection:
            particles = particles.where(collection["IsPU"] == 0)
        codes = np.abs(particles.pdg_id)
        is_lepton = (codes >= ELECTRON) & (codes <= _TAU_NEUTRINO)
        is_final = collection["status"] == 1
        wanted = particles.usable & is_final & (is_lepton | (codes == PHOTON))
        mothers = collection["M1"].astype(np.int64)
        prompt, from_tau = _ancestry(particles.offsets, particles.pdg_id, mothers, wanted)
        return GeneratorRecord(
            particles=particles,
            prompt=prompt,
            from_tau=from_tau,
            mothers=functools.partial(np.asarray, mothers),
        )

    def stored_collection(self, name: str) -> str | None:
        if self.level != "reco":
            return None
        return getattr(self.settings, COLLECTION_SETTINGS[name]) or None

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        for stored in {"MissingET", "PuppiMissingET"} & set(events.fields):
            for pt, phi in (("MET", "Phi"), ("rho", "phi")):
                if {pt, phi} <= set(events[stored].fields):
                    events = moved_vector(events, (stored, pt), (stored, phi), change)
        return events

    def _is_identified(self, collection: _DelphesCollection, setting: str) -> Array:
        """Mark the rows that meet the user's requirements. The defaults are on NanoAOD's fields."""
        is_set = setting in self.settings.model_fields_set
        requirements = getattr(self.settings, setting) if is_set else {}
        return collection.passing(requirements, setting)

    def _read_leptons(self, flavour: int, with_tau_decays: bool) -> Particles:
        if self.level != "reco":
            return self.generator_leptons(self.level, flavour, with_tau_decays)
        name = LEPTON_KINDS[flavour]
        stored = self.stored_collection(name)
        if stored is None:
            return self._absent_leptons(name)
        collection = self._collection(stored)
        leptons = collection.leptons(flavour)
        return leptons.where(self._is_identified(collection, LEPTON_ID_SETTINGS[flavour]))

    def _read_jets(self, settings: MetSettings) -> tuple[Particles, Array]:
        if self.level != "reco":
            jets = self._collection("GenJet").particles(0)
            return jets, jets_holding(jets, self._bottom_hadrons())
        collection = self._collection(settings.jet_collection)
        jets = collection.particles(0).where(self._is_identified(collection, "jet_id"))
        is_tagged = self._is_tagged(collection, settings)
        if self.tagger(settings) == self.default_btag:
            is_tagged &= (collection["BTag"] & 1) == 1  # each bit is another working point
        return jets, is_tagged

    def _bottom_hadrons(self) -> Particles:
        """Return the generator's b hadrons that are hard enough to tag a jet."""
        particles = self.record(self.level).particles
        # A meson's code has its heaviest quark in the hundreds, and a baryon's in the thousands.
        codes = np.abs(particles.pdg_id) % 10_000
        has_bottom = (codes // 100 == BOTTOM) | (codes // 1000 == BOTTOM)
        return particles.where(has_bottom & (particles.pt > _HADRON_PT_MIN))

    def _read_met(self, settings: MetSettings) -> Array:
        if self.level != "reco":
            name = "GenMissingET"
        elif settings.met_collection is not None:
            name = settings.met_collection
        elif "puppi" in settings.jet_collection.lower():
            name = "PuppiMissingET"
        else:
            name = "MissingET"
        pt = self.branches.per_event(f"{name}.MET")
        phi = self.branches.per_event(f"{name}.Phi")
        return from_polar(pt, phi)
