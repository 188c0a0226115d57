"""Delphes's own ROOT format, with its generator particles."""

import functools
from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import BTag, JetSettings, Level
from coffea_pol.inputs.beams import agreed_energy
from coffea_pol.inputs.branches import Branches, moved_vector, scaled_field
from coffea_pol.inputs.collection import PrefixedCollection, from_polar
from coffea_pol.inputs.record import BOTTOM, PHOTON, Record, two_partons
from coffea_pol.inputs.source import COLLECTION_SETTINGS, Source
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.matching import jets_holding
from coffea_pol.physics.particles import ELECTRON, TAU, Particles

_SPELLINGS = {
    "pt": "PT",
    "eta": "Eta",
    "phi": "Phi",
    "mass": "Mass",
    "charge": "Charge",
    "pdgId": "PID",
    "status": "Status",
}
_PROTON, _LIGHTEST_HADRON = 2212, 100
_INCOMING = 21  # Pythia's status
# A generator-level jet is a b jet if a b hadron above this pT lies within it.
_HADRON_PT = 5.0


def is_delphes(branches: Branches) -> bool:
    """Recognise the format by its branches."""
    return bool(branches.first_of(("Muon.PT", "Electron.PT", "Jet.PT")))


class _Objects(PrefixedCollection):
    """`Muon.PT`, `Muon.Eta` and so on. Leptons have no mass there, and count as massless."""

    def branch(self, field: str) -> str:
        return f"{self._prefix}.{_SPELLINGS.get(field, field)}"

    def __contains__(self, field: str) -> bool:
        return field == "mass" or super().__contains__(field)

    def jagged(self, field: str) -> ak.Array:
        if super().__contains__(field):
            return super().jagged(field)
        return ak.zeros_like(self._anchor)


@kernel
def _ancestry(offsets: Array, codes: Array, mothers: Array, wanted: Array) -> tuple[Array, Array]:
    """Mark the wanted particles that are prompt, and those that come from a prompt τ."""
    prompt, from_tau = np.zeros_like(wanted), np.zeros_like(wanted)
    for event in range(len(offsets) - 1):
        first, size = offsets[event], offsets[event + 1] - offsets[event]
        for particle in range(first, first + size):
            if not wanted[particle]:
                continue
            row, after_tau, after_hadron = particle, False, False
            for _ in range(size):  # bounded, since a damaged record may hold a loop
                if not 0 <= mothers[row] < size:
                    break
                row = first + mothers[row]
                after_tau |= abs(codes[row]) == TAU
                # The beams are hadrons too, but have no mother.
                if abs(codes[row]) > _LIGHTEST_HADRON and abs(codes[row]) < 1_000_000:
                    after_hadron = mothers[row] >= 0
                    break
            prompt[particle] = not after_hadron and not after_tau
            from_tau[particle] = not after_hadron and after_tau
    return prompt, from_tau


class Delphes(Source):
    """Its objects are already identified and isolated, by the detector card."""

    default_btag = BTag(name="BTag", threshold=0)
    weight_branch = "Event.Weight"
    unskimmed = True

    def _own_level(self) -> Level:
        return "reco"

    def _own_weights(self) -> Array | None:
        if "Event.Weight" in self.branches:
            return self.branches.per_event("Event.Weight")
        self.choose("weight", 1, "this Delphes file has no Event.Weight")
        return np.ones(self.count)

    def _own_sqrt_s(self) -> tuple[Array | float | None, str]:
        if not (self.has_record("gen") and "Particle.Pz" in self.branches):
            return None, ""
        codes, pz = (self.branches.head(name)[:, :2] for name in ("Particle.PID", "Particle.Pz"))
        beams = pz[ak.sum(codes == _PROTON, axis=1) == 2]
        estimates = 2 * np.sqrt(np.abs(ak.to_numpy(ak.prod(beams, axis=1))))
        return agreed_energy(estimates), "from the beams in the generator's record"

    def first_partons(self) -> Array | None:
        if not self.has_record("gen"):
            return None
        status = self.branches.head("Particle.Status")
        incoming = (status == _INCOMING) | (status == -1)
        return two_partons(self.branches.head("Particle.PID"), incoming)

    def identity(self) -> dict[str, Array]:
        if "Event.Number" not in self.branches:
            return {}
        return {"event": self.branches.per_event("Event.Number").astype(np.uint64)}

    def has_record(self, level: str) -> bool:
        return level == "gen" and "Particle.PID" in self.branches

    def _read_record(self, level: str) -> Record:
        if level != "gen":
            raise InputError(f"{self.origin}: a Delphes file has the levels reco and gen only")
        table = _Objects(self.branches, "Particle")
        particles = table.particles(table["pdgId"])
        if "IsPU" in table:
            particles = particles.where(table["IsPU"] == 0)
        codes = np.abs(particles.pdg_id)
        is_lepton_or_photon = ((codes >= ELECTRON) & (codes <= TAU + 1)) | (codes == PHOTON)
        wanted = particles.usable & is_lepton_or_photon & (table["status"] == 1)
        mothers = table["M1"].astype(np.int64)
        prompt, from_tau = _ancestry(particles.offsets, particles.pdg_id, mothers, wanted)
        return Record(particles, prompt, from_tau, functools.partial(np.asarray, mothers))

    def stored_collection(self, name: str) -> str | None:
        if self.level != "reco":
            return None
        return getattr(self.settings, COLLECTION_SETTINGS[name]) or None

    def with_scaled_objects(self, events: ak.Array, name: str, factor: Any) -> ak.Array | None:
        if (collection := self.stored_collection(name)) is None:
            return events if self.level == "reco" else None
        # coffea's DelphesSchema has each under both names.
        fields = ("PT", "pt", "Mass", "mass") if name == "jets" else ("PT", "pt")
        for field in set(fields) & set(events[collection].fields):
            events = scaled_field(events, (collection, field), factor)
        return events

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        for collection in {"MissingET", "PuppiMissingET"} & set(events.fields):
            for pt, phi in (("MET", "Phi"), ("rho", "phi")):
                if {pt, phi} <= set(events[collection].fields):
                    events = moved_vector(events, (collection, pt), (collection, phi), change)
        return events

    def _identified(self, table: _Objects, setting: str) -> Array:
        """Apply the user's own requirements. The default ones are on NanoAOD's fields."""
        is_set = setting in self.settings.model_fields_set
        return table.passing(getattr(self.settings, setting) if is_set else {}, setting)

    def _own_leptons(self, flavour: int, with_tau_decays: bool) -> Particles:
        if self.level != "reco":
            return self.generator_leptons(self.level, flavour, with_tau_decays)
        name, setting = (
            ("electrons", "electron_id") if flavour == ELECTRON else ("muons", "muon_id")
        )
        if (collection := self.stored_collection(name)) is None:
            self.absent.add(name)
            return Particles.none(self.count)
        table = _Objects(self.branches, collection)
        return table.leptons(flavour).where(self._identified(table, setting))

    def _own_jets(self, settings: JetSettings) -> tuple[Particles, Array]:
        if self.level != "reco":
            jets = _Objects(self.branches, "GenJet").particles(0)
            return jets, jets_holding(jets, self._bottom_hadrons())
        table = _Objects(self.branches, settings.jet_collection)
        jets = table.particles(0).where(self._identified(table, "jet_id"))
        tagged = self._tagged(table, settings)
        if self.tagger(settings) == self.default_btag:
            tagged &= table["BTag"] & 1 == 1  # each bit is another working point
        return jets, tagged

    def _bottom_hadrons(self) -> Particles:
        particles = self.record(self.level).particles
        codes = np.abs(particles.pdg_id) % 10_000
        has_bottom = (codes // 100 == BOTTOM) | (codes // 1000 == BOTTOM)
        return particles.where(has_bottom & (particles.pt > _HADRON_PT))

    def _own_met(self, settings: JetSettings) -> Array:
        name = settings.met_collection if self.level == "reco" else "GenMissingET"
        if name is None:
            is_puppi = "puppi" in settings.jet_collection.lower()
            name = "PuppiMissingET" if is_puppi else "MissingET"
        read = self.branches.per_event
        return from_polar(read(f"{name}.MET"), read(f"{name}.Phi"))
