"""NanoAOD, of any version: branches are detected, never assumed."""

from typing import Any

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import DEFAULT_SQRT_S, BTag, Identification, JetSettings, Level
from coffea_pol.inputs import beams
from coffea_pol.inputs.branches import ArrayBranches, moved_vector, scaled_field
from coffea_pol.inputs.collection import PrefixedCollection, from_polar
from coffea_pol.inputs.record import BOTTOM, Record, hard_process_record, two_partons
from coffea_pol.inputs.source import COLLECTION_SETTINGS, Source
from coffea_pol.physics.particles import ELECTRON, Particles

IDENTITY = ("run", "luminosityBlock", "event")
# Branches of the files that this package writes. The last two speak by being there.
VERSION_BRANCH = "CoffeaPol_version"
SQRT_S_BRANCH = "CoffeaPol_sqrtS"
LHE_ONLY_BRANCH = "CoffeaPol_lheOnly"
POLARISED_BRANCH = "CoffeaPol_polarised"
# In their Runs tree, in pb.
CROSS_SECTION, CROSS_SECTION_ERROR = "crossSection", "crossSectionError"
FORMAT_VERSION = 1

# Bits of GenPart_statusFlags.
IS_PROMPT = 1 << 0
_IS_PROMPT_TAU_DECAY_PRODUCT = 1 << 3
_RECORDS = {"gen": "GenPart", "lhe": "LHEPart"}
_INCOMING = 21  # Pythia's status
_MET_COLLECTIONS = ("MET", "PFMET", "PuppiMET")
# Only CHS jets have the former. The latter came with the versions whose jets are PUPPI's.
_OF_CHS_JETS = ("Jet_puId", "Jet_chFPV0EF")
_OF_PUPPI_JETS = ("PFMET_pt", "Rho_fixedGridRhoFastjetAll")


class NanoAOD(Source):
    # Near DeepJet's medium working point, the one tagger in every version since v5.
    default_btag = BTag(name="btagDeepFlavB", threshold=0.3)
    weight_branch: str | None = "genWeight"

    def _collection(self, name: str) -> PrefixedCollection:
        return PrefixedCollection(self.branches, name)

    def _own_level(self) -> Level:
        return "lhe" if LHE_ONLY_BRANCH in self.branches else "reco"

    def _own_weights(self) -> Array | None:
        if "genWeight" in self.branches:
            return self.branches.per_event("genWeight")
        if any(map(self.has_record, _RECORDS)):
            raise self.branches.missing("genWeight", "It has generator particles, so it needs one.")
        return None

    def _own_sqrt_s(self) -> tuple[Array | float | None, str]:
        if SQRT_S_BRANCH in self.branches:
            return self.branches.per_event(SQRT_S_BRANCH), "stated in the file"
        if self.branches.first_of(("genWeight", "Generator_x1")):
            return beams.energy_of_partons(self.branches), "from the partons' share of the beams"
        if "run" not in self.branches:
            return None, ""
        runs = self.branches.per_event("run")
        return beams.energy_of_runs(runs, beams.CMS_RUNS), "from CMS's run number"

    def first_partons(self) -> Array | None:
        head = self.branches.head
        if "Generator_id1" in self.branches and "Generator_id2" in self.branches:
            return np.column_stack([ak.to_numpy(head(f"Generator_id{n}")) for n in "12"])
        for record, status in (("LHEPart", -1), ("GenPart", _INCOMING)):
            if f"{record}_pdgId" in self.branches and f"{record}_status" in self.branches:
                return two_partons(head(f"{record}_pdgId"), head(f"{record}_status") == status)
        return None

    def incoming_partons(self) -> Array | None:
        table = self._collection("LHEPart")
        if "incomingpz" in table:
            pz, codes = table["incomingpz"], table["pdgId"]
            rows, partons = np.flatnonzero(pz), np.zeros((self.count, 2), int)
            event = np.searchsorted(table.offsets, rows, side="right") - 1
            partons[event, (pz[rows] < 0).astype(int)] = codes[rows]
            return partons
        if "Generator_id1" in self.branches:
            return np.column_stack([self.branches.per_event(f"Generator_id{i}") for i in "12"])
        return None

    def identity(self) -> dict[str, Array]:
        return {name: self.branches.per_event(name) for name in IDENTITY if name in self.branches}

    def has_record(self, level: str) -> bool:
        return f"{_RECORDS[level]}_pdgId" in self.branches

    def _require_level(self, level: str) -> None:
        if level != "lhe" and LHE_ONLY_BRANCH in self.branches:
            raise InputError(f"{self.origin}: an LHE file has only the level lhe, not {level}")

    def _read_record(self, level: str) -> Record:
        self._require_level(level)
        table = self._collection(_RECORDS[level])
        particles = table.particles(table["pdgId"])
        if level == "lhe":
            return hard_process_record(
                particles, table.get("status"), table.deferred("firstMotherIdx")
            )
        final, flags = table["status"] == 1, table["statusFlags"]
        return Record(
            particles,
            final & (flags & IS_PROMPT != 0),
            final & (flags & _IS_PROMPT_TAU_DECAY_PRODUCT != 0),
            table.deferred("genPartIdxMother"),
        )

    def _own_leptons(self, flavour: int, with_tau_decays: bool) -> Particles:
        if self.level != "reco":
            return self.generator_leptons(self.level, flavour, with_tau_decays)
        self._require_level("reco")
        name = "electrons" if flavour == ELECTRON else "muons"
        if (collection := self.stored_collection(name)) is None:
            self.absent.add(name)
            return Particles.none(self.count)
        table = self._collection(collection)
        if "pt" not in table:
            raise table.missing("pt")
        setting = "electron_id" if flavour == ELECTRON else "muon_id"
        # A collection of the user's own making may hold both flavours.
        flavours = flavour if collection in ("Electron", "Muon") else table.flavours(flavour)
        return table.leptons(flavours).where(self._identified(table, setting))

    def stored_collection(self, name: str) -> str | None:
        """Name the collection of the electrons, the muons or the jets, if the file has it.

        A skim may have dropped one flavour whole. A collection that was named must be there.
        """
        setting = COLLECTION_SETTINGS[name]
        collection: str = getattr(self.settings, setting)
        if not collection or self.level != "reco":
            return None
        is_required = name == "jets" or setting in self.settings.model_fields_set
        if is_required or not self._collection(collection).is_absent():
            return collection
        other = COLLECTION_SETTINGS["muons" if name == "electrons" else "electrons"]
        if self._collection(getattr(self.settings, other)).is_absent():
            return collection
        self.choose(setting, "false", f"the file has no {collection}")
        return None

    def with_scaled_objects(self, events: ak.Array, name: str, factor: Any) -> ak.Array | None:
        collection = self.stored_collection(name)
        if collection is None:
            return events if self.level == "reco" else None
        if name == "jets" and "mass" in events[collection].fields:
            events = scaled_field(events, (collection, "mass"), factor)
        return scaled_field(events, (collection, "pt"), factor)

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        if self.level != "reco":
            return None
        stored = ArrayBranches(events)
        for collection in {*_MET_COLLECTIONS, getattr(self.settings, "met_collection", None)}:
            pt_path = stored.path(f"{collection}_pt")
            phi_path = stored.path(f"{collection}_phi")
            if pt_path and phi_path:
                events = moved_vector(events, pt_path, phi_path, change)
        return events

    def _identification(self, setting: str) -> Identification:
        wanted: Identification = getattr(self.settings, setting)
        return wanted

    def _identified(self, table: PrefixedCollection, setting: str) -> Array:
        wanted = self._identification(setting)
        passes = table.passing(wanted, setting)
        lapsed = [field for field in wanted if field not in table]
        self.notes += [
            f"Files without {field} got no cut on it from {setting}." for field in lapsed
        ]
        return passes

    def _own_object_field(self, name: str, field: str) -> Array:
        if self.level != "reco":
            return super()._own_object_field(name, field)
        collection = self.stored_collection(name)
        return self._collection(collection)[field] if collection else np.zeros(0)

    def _own_jets(self, settings: JetSettings) -> tuple[Particles, Array]:
        if self.level == "lhe":
            quarks = self.record("lhe").bottom_quarks()
            return quarks, quarks.usable
        if self.level == "gen":
            table = self._collection("GenJet")
            return table.particles(0), table["hadronFlavour"] == BOTTOM
        table = self._collection(settings.jet_collection)
        jets = table.particles(0).where(self._identified(table, "jet_id"))
        return jets, self._tagged(table, settings)

    def _own_met(self, settings: JetSettings) -> Array:
        if self.level == "lhe":
            return self.record("lhe").neutrino_sum()
        if self.level == "gen":
            return self._met("GenMET")
        if settings.met_collection:
            return self._met(settings.met_collection)
        present = [name for name in _MET_COLLECTIONS if f"{name}_pt" in self.branches]
        if not present:
            raise self.branches.missing(" or ".join(f"{name}_pt" for name in _MET_COLLECTIONS))
        if len(present) == 1 or "PuppiMET" not in present:
            self.choose("met_collection", present[0], "the one that the file has")
            return self._met(present[0])
        if (puppi := self._has_puppi_jets(settings)) is None:
            return self._met_by_energy(present[0])
        chosen = "PuppiMET" if puppi else present[0]
        self.choose("met_collection", chosen, f"the jets are {'PUPPI' if puppi else 'CHS'} jets")
        return self._met(chosen)

    def _met(self, name: str) -> Array:
        read = self.branches.per_event
        return from_polar(read(f"{name}_pt"), read(f"{name}_phi"))

    def _has_puppi_jets(self, settings: JetSettings) -> bool | None:
        """Tell PUPPI jets from CHS jets by the names of the branches, if those show it."""
        name = settings.jet_collection.lower()
        if "puppi" in name or "chs" in name:
            return "puppi" in name
        if self.branches.first_of(_OF_CHS_JETS):
            return False
        return True if self.branches.first_of(_OF_PUPPI_JETS) else None

    def _met_by_energy(self, before_run_3: str) -> Array:
        """Choose for a skim that kept no sign of its jets' kind: those of Run 3 are PUPPI's."""
        is_run_3 = self.sqrt_s > DEFAULT_SQRT_S
        if is_run_3.any():
            self.choose("met_collection", "PuppiMET", "√s is that of Run 3, which has PUPPI jets")
        if not is_run_3.all():
            self.choose("met_collection", before_run_3, "before Run 3 the jets are CHS jets")
        return np.where(is_run_3[:, None], self._met("PuppiMET"), self._met(before_run_3))
