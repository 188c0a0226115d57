"""NanoAOD, of any version: branches are detected, never assumed."""

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import DEFAULT_SQRT_S, BTag, Identification, Level, MetSettings
from coffea_pol.inputs import beams
from coffea_pol.inputs.branches import ArrayBranches, moved_vector
from coffea_pol.inputs.collection import PrefixedCollection, from_polar
from coffea_pol.inputs.record import BOTTOM, GeneratorRecord, hard_process_record, two_partons
from coffea_pol.inputs.source import COLLECTION_SETTINGS, LEPTON_ID_SETTINGS, LEPTON_KINDS, Source
from coffea_pol.physics.particles import Particles

IDENTITY = ("run", "luminosityBlock", "event")
# Branches of the files that this package writes. Of the last two, only the presence counts.
VERSION_BRANCH = "CoffeaPol_version"
SQRT_S_BRANCH = "CoffeaPol_sqrtS"
LHE_ONLY_BRANCH = "CoffeaPol_lheOnly"
POLARISED_BRANCH = "CoffeaPol_polarised"
# In their Runs tree, in pb.
CROSS_SECTION = "crossSection"
CROSS_SECTION_ERROR = "crossSectionError"
FORMAT_VERSION = 1

# Bits of GenPart_statusFlags.
IS_PROMPT = 1 << 0
_IS_PROMPT_TAU_DECAY_PRODUCT = 1 << 3
_RECORD_COLLECTIONS = {"gen": "GenPart", "lhe": "LHEPart"}
# The status of an incoming parton in each record, in the order in which they are tried.
_INCOMING_STATUSES = {"LHEPart": -1, "GenPart": 21}
_PARTON_BRANCHES = ("Generator_id1", "Generator_id2")
_MET_COLLECTIONS = ("MET", "PFMET", "PuppiMET")
# Only CHS jets have the former. The latter came with the versions whose jets are PUPPI's.
_SIGNS_OF_CHS_JETS = ("Jet_puId", "Jet_chFPV0EF")
_SIGNS_OF_PUPPI_JETS = ("PFMET_pt", "Rho_fixedGridRhoFastjetAll")


class NanoAOD(Source):
    """A chunk of CMS's NanoAOD, or of a file that this package wrote in its manner."""

    # Near DeepJet's medium working point, the one tagger in every version since v5.
    default_btag = BTag(name="btagDeepFlavB", threshold=0.3)
    weight_branch: str | None = "genWeight"

    def _collection(self, name: str) -> PrefixedCollection:
        return PrefixedCollection(self.branches, name)

    def _read_level(self) -> Level:
        return "lhe" if LHE_ONLY_BRANCH in self.branches else "reco"

    def _read_weights(self) -> Array | None:
        if "genWeight" in self.branches:
            return self.branches.per_event("genWeight")
        if any(self.has_record(level) for level in _RECORD_COLLECTIONS):
            raise self.branches.missing("genWeight", "It has generator particles, so it needs one.")
        return None

    def _read_sqrt_s(self) -> tuple[Array | float | None, str]:
        if SQRT_S_BRANCH in self.branches:
            return self.branches.per_event(SQRT_S_BRANCH), "stated in the file"
        if self.branches.first_of(("genWeight", "Generator_x1")):
            return beams.energy_of_partons(self.branches), "from the partons' share of the beams"
        if "run" not in self.branches:
            return None, ""
        runs = self.branches.per_event("run")
        return beams.energy_of_runs(runs, beams.CMS_RUNS), "from CMS's run number"

    def partons_of_first_events(self) -> Array | None:
        branches = self.branches
        if all(name in branches for name in _PARTON_BRANCHES):
            return np.column_stack([ak.to_numpy(branches.head(name)) for name in _PARTON_BRANCHES])
        for record, status in _INCOMING_STATUSES.items():
            if f"{record}_pdgId" in branches and f"{record}_status" in branches:
                codes = branches.head(f"{record}_pdgId")
                return two_partons(codes, branches.head(f"{record}_status"), [status])
        return None

    def incoming_partons(self) -> Array | None:
        collection = self._collection("LHEPart")
        if "incomingpz" in collection:
            pz = collection["incomingpz"]  # 0 for all other particles
            rows = np.flatnonzero(pz)
            event_of_rows = np.searchsorted(collection.offsets, rows, side="right") - 1
            beam_of_rows = (pz[rows] < 0).astype(int)
            partons = np.zeros((self.count, 2), int)
            partons[event_of_rows, beam_of_rows] = collection["pdgId"][rows]
            return partons
        if _PARTON_BRANCHES[0] in self.branches:
            return np.column_stack([self.branches.per_event(name) for name in _PARTON_BRANCHES])
        return None

    def identity(self) -> dict[str, Array]:
        return {name: self.branches.per_event(name) for name in IDENTITY if name in self.branches}

    def has_record(self, level: str) -> bool:
        return f"{_RECORD_COLLECTIONS[level]}_pdgId" in self.branches

    def _require_level(self, level: str) -> None:
        """Refuse any level but `lhe` in a file that was converted from LHE."""
        if level != "lhe" and LHE_ONLY_BRANCH in self.branches:
            raise InputError(f"{self.origin}: an LHE file has only the level lhe, not {level}")

    def _read_record(self, level: str) -> GeneratorRecord:
        self._require_level(level)
        collection = self._collection(_RECORD_COLLECTIONS[level])
        particles = collection.particles(collection["pdgId"])
        if level == "lhe":
            return hard_process_record(
                particles,
                status=collection.get("status"),
                mothers=collection.deferred("firstMotherIdx"),
            )
        is_final = collection["status"] == 1
        flags = collection["statusFlags"]
        return GeneratorRecord(
            particles=particles,
            prompt=is_final & ((flags & IS_PROMPT) != 0),
            from_tau=is_final & ((flags & _IS_PROMPT_TAU_DECAY_PRODUCT) != 0),
            mothers=collection.deferred("genPartIdxMother"),
        )

    def _read_leptons(self, flavour: int, with_tau_decays: bool) -> Particles:
        if self.level != "reco":
            return self.generator_leptons(self.level, flavour, with_tau_decays)
        self._require_level("reco")
        name = LEPTON_KINDS[flavour]
        stored = self.stored_collection(name)
        if stored is None:
            return self._absent_leptons(name)
        collection = self._collection(stored)
        if "pt" not in collection:
            raise collection.missing("pt")
        # A collection of the user's own making may hold both flavours.
        flavours = flavour if stored in ("Electron", "Muon") else collection.flavours(flavour)
        leptons = collection.leptons(flavours)
        return leptons.where(self._is_identified(collection, LEPTON_ID_SETTINGS[flavour]))

    def stored_collection(self, name: str) -> str | None:
        """Name the collection of the electrons, the muons or the jets, if the file has it.

        A skim may have dropped one flavour whole, but not both. A collection that must be there
        is named even if it is not, so that reading it gives the error.
        """
        setting = COLLECTION_SETTINGS[name]
        stored: str = getattr(self.settings, setting)
        if not stored or self.level != "reco":
            return None
        is_required = name == "jets" or setting in self.settings.model_fields_set
        if is_required or not self._collection(stored).is_absent():
            return stored
        other_setting = COLLECTION_SETTINGS["muons" if name == "electrons" else "electrons"]
        if self._collection(getattr(self.settings, other_setting)).is_absent():
            return stored
        self.choose(setting, "false", f"the file has no {stored}")
        return None

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        if self.level != "reco":
            return None
        hook_branches = ArrayBranches(events)
        # The hook may take any kind of MET, so all are moved.
        for stored in {*_MET_COLLECTIONS, getattr(self.settings, "met_collection", None)}:
            pt_path = hook_branches.path(f"{stored}_pt")
            phi_path = hook_branches.path(f"{stored}_phi")
            if pt_path and phi_path:
                events = moved_vector(events, pt_path, phi_path, change)
        return events

    def _identification(self, setting: str) -> Identification:
        """Return the requirements of `electron_id`, `muon_id` or `jet_id`."""
        return getattr(self.settings, setting)

    def _is_identified(self, collection: PrefixedCollection, setting: str) -> Array:
        """Mark the rows that meet a setting's requirements, and note those that had no field."""
        requirements = self._identification(setting)
        passes = collection.passing(requirements, setting)
        for field in requirements:
            if field not in collection:
                self.notes.append(f"Files without {field} got no cut on it from {setting}.")
        return passes

    def _read_object_field(self, name: str, field: str) -> Array:
        if self.level != "reco":
            return super()._read_object_field(name, field)
        stored = self.stored_collection(name)
        if stored is None:
            return np.zeros(0)
        return self._collection(stored)[field]

    def _read_jets(self, settings: MetSettings) -> tuple[Particles, Array]:
        if self.level == "lhe":
            quarks = self.record("lhe").bottom_quarks()
            return quarks, quarks.usable
        if self.level == "gen":
            collection = self._collection("GenJet")
            return collection.particles(0), collection["hadronFlavour"] == BOTTOM
        collection = self._collection(settings.jet_collection)
        jets = collection.particles(0).where(self._is_identified(collection, "jet_id"))
        return jets, self._is_tagged(collection, settings)

    def _read_met(self, settings: MetSettings) -> Array:
        if self.level == "lhe":
            return self.record("lhe").neutrino_sum()
        if self.level == "gen":
            return self._named_met("GenMET")
        if settings.met_collection:
            return self._named_met(settings.met_collection)
        return self._met_matching_jets(settings)

    def _named_met(self, name: str) -> Array:
        """Read px and py of a collection such as `PuppiMET`."""
        pt = self.branches.per_event(f"{name}_pt")
        phi = self.branches.per_event(f"{name}_phi")
        return from_polar(pt, phi)

    def _met_matching_jets(self, settings: MetSettings) -> Array:
        """Read the kind of MET that treats pile-up as the jets do, and record the choice."""
        present = [name for name in _MET_COLLECTIONS if f"{name}_pt" in self.branches]
        if not present:
            raise self.branches.missing(" or ".join(f"{name}_pt" for name in _MET_COLLECTIONS))
        first = present[0]
        if len(present) == 1 or "PuppiMET" not in present:
            self.choose("met_collection", first, "the one that the file has")
            return self._named_met(first)
        has_puppi_jets = self._has_puppi_jets(settings)
        if has_puppi_jets is None:
            return self._met_by_energy(before_run_3=first)
        if has_puppi_jets:
            self.choose("met_collection", "PuppiMET", "the jets are PUPPI jets")
            return self._named_met("PuppiMET")
        self.choose("met_collection", first, "the jets are CHS jets")
        return self._named_met(first)

    def _has_puppi_jets(self, settings: MetSettings) -> bool | None:
        """Tell PUPPI jets from CHS jets by the names of the branches, if those show it."""
        name = settings.jet_collection.lower()
        if "puppi" in name:
            return True
        if "chs" in name or self.branches.first_of(_SIGNS_OF_CHS_JETS):
            return False
        if self.branches.first_of(_SIGNS_OF_PUPPI_JETS):
            return True
        return None

    def _met_by_energy(self, before_run_3: str) -> Array:
        """Read MET of a skim that kept no sign of its jets' kind: those of Run 3 are PUPPI's."""
        is_run_3 = self.sqrt_s > DEFAULT_SQRT_S
        if is_run_3.any():
            self.choose("met_collection", "PuppiMET", "√s is that of Run 3, which has PUPPI jets")
        if not is_run_3.all():
            self.choose("met_collection", before_run_3, "before Run 3 the jets are CHS jets")
        puppi_met = self._named_met("PuppiMET")
        earlier_met = self._named_met(before_run_3)
        return np.where(is_run_3[:, None], puppi_met, earlier_met)
