"""What an analysis can ask of a chunk of events, whatever its format."""

import abc
import copy
import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, TypeVar, cast

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import InputError
from coffea_pol.core.objects import Objects
from coffea_pol.core.settings import DEFAULT_SQRT_S, BTag, Level, MetSettings, Settings
from coffea_pol.inputs.branches import Branches, numbers, scaled_field
from coffea_pol.inputs.collection import Collection, from_polar
from coffea_pol.inputs.event_weights import WeightedChunk
from coffea_pol.inputs.record import BOTTOM, GeneratorRecord
from coffea_pol.inputs.shifts import Shift, ShiftedMet, shift_jets, shift_leptons, shift_met
from coffea_pol.inputs.units import require_gev
from coffea_pol.inputs.user_arrays import UserCollection, mixed_leptons, transverse_vector
from coffea_pol.physics.particles import ELECTRON, FLAVOURS, MUON, Particles

# The setting that names the file's collection, for each kind of object.
COLLECTION_SETTINGS = {
    "electrons": "electron_collection",
    "muons": "muon_collection",
    "jets": "jet_collection",
}
# By the PDG code of a flavour: its kind of object, and the setting that identifies it.
LEPTON_KINDS = {ELECTRON: "electrons", MUON: "muons"}
LEPTON_ID_SETTINGS = {ELECTRON: "electron_id", MUON: "muon_id"}

Derived = TypeVar("Derived")


class Choice(NamedTuple):
    """A setting that was left to the input, the value that it got, and why."""

    setting: str
    value: str
    reason: str


class Source(WeightedChunk):
    """A chunk of events as an analysis sees it: leptons, jets, MET, truth and weights.

    It gives the user's own objects where there are any, and otherwise the file's, at `level`.
    Momenta and energies are in GeV, and angles in radians. `WeightedChunk` has the weights, and
    the attributes `count`, `settings`, `branches`, `objects`, `origin` and `notes`.

    A format is a subclass that implements the `_read_*` methods, `has_record` and `identity`.

    Attributes:
        level: Whose particles `leptons`, `jets` and `met` give: `reco`, `gen` or `lhe`.
        choices: The settings that were left to the input so far, for the summary.
        absent: The kinds of lepton, `electrons` or `muons`, that the file turned out to lack.
        default_btag: The format's usual b tagger, if it has one.
        unskimmed: Whether files of this format hold every event that was generated.

    Args:
        branches: The chunk's columns.
        settings: The analysis's settings.
        objects: The user's own arrays, by name. Each has one entry for each event.
    """

    default_btag: BTag | None = None
    unskimmed = False

    def __init__(self, branches: Branches, settings: Settings, objects: Objects) -> None:
        super().__init__(branches, settings, objects)
        self.level: str = settings.level or self._read_level()
        if settings.is_data and self.level != "reco":
            raise InputError(f"{self.origin}: is given as data, which has no level {self.level}")
        self.choices: set[Choice] = set()
        self.absent_leptons: set[str] = set()
        self._shift: Shift | None = None
        # The shifted copies share it, so it holds nothing that a shift changes.
        self._cache: dict[tuple[Any, ...], Any] = {}

    # The objects that a selection uses

    def leptons(self, *, with_tau_decays: bool = False) -> list[Particles]:
        """Return the electrons and the muons.

        Args:
            with_tau_decays: Whether to include the leptons from the decays of prompt τ leptons.
                It matters at generator level only.

        Returns:
            The `electrons`, then the `muons`, with no cut on pT or η. Those that fail the
            identification are not `usable`. A user's list may mix the flavours, so a lepton's
            own `pdg_id` decides.
        """
        nominal = self._nominal_leptons(with_tau_decays)
        if self._shift is None:
            return nominal
        return shift_leptons(self._shift, nominal, self.object_field)

    def candidate(self) -> Particles | None:
        """Return the leptons that the user has already chosen and put in order, if there are any.

        They passed the user's own cuts, which only the hook can apply again. So `shifted` does not
        change them: templates call the hook on shifted events instead.

        Returns:
            Electrons and muons in one collection, where a None is not `usable`; or None if the
            user gave no `candidate`.
        """
        if "candidate" not in self.objects:
            return None
        leptons = mixed_leptons(self.objects["candidate"], f"{self.origin}: candidate")
        self._require_gev(leptons.pt[leptons.usable], "candidate's leptons")
        return leptons

    def jets(self, settings: MetSettings) -> Particles:
        """Return the jets.

        Args:
            settings: They name the collection and the b tagger.

        Returns:
            The jets, with no cut on pT or η. Those that fail the identification are not `usable`.
            The `pdg_id` is 5 for a tagged jet, and 0 for any other.
        """
        nominal = self._nominal_jets(settings)
        if self._shift is None:
            return nominal
        return shift_jets(self._shift, nominal, self.object_field)

    def met(self, settings: MetSettings) -> Array:
        """Return the missing transverse momentum.

        Args:
            settings: They name MET's collection, or else the jets that it should match.

        Returns:
            px and py in GeV, as (events, 2).
        """
        nominal = self._nominal_met(settings)
        shift = self._shift
        if shift is None:
            return nominal
        if isinstance(shift.met, ShiftedMet):
            return from_polar(self.column(shift.met.pt), self.column(shift.met.phi))
        leptons = self._nominal_leptons(with_tau_decays=True)
        jets = None if shift.jets is None else self._nominal_jets(settings)
        return shift_met(shift, nominal, leptons, jets, self.object_field)

    def tagger(self, settings: MetSettings) -> BTag | Literal[False] | None:
        """Return the b tagger that `jets` uses.

        Args:
            settings: Their `btag` comes before the format's usual tagger.

        Returns:
            The tagger; False if every jet counts as tagged; or None if no tagger is known.
        """
        return self.default_btag if settings.stated_tagger is None else settings.stated_tagger

    def object_field(self, name: str, field: str) -> Array:
        """Read a further field of the leptons or the jets. No shift changes it.

        Args:
            name: `electrons`, `muons` or `jets`.
            field: Its name within the collection, such as `pfRelIso04_all`.

        Returns:
            A flat array, with one value for each row of those objects, `usable` or not.

        Raises:
            InputError: The objects have no such field.
        """
        if (objects := self.own_objects(name)) is not None:
            return UserCollection(objects, name)[field]
        return self._read_object_field(name, field)

    def own_objects(self, name: str) -> ak.Array | None:
        """Return the user's array that holds a kind of object.

        Args:
            name: `electrons`, `muons` or `jets`.

        Returns:
            The array, or None if these objects are the file's. `leptons` holds both flavours.
        """
        if name in FLAVOURS and "leptons" in self.objects:
            return self.objects["leptons"]
        return self.objects.get(name)

    def start_cutflow(self, bad: Array) -> Cutflow:
        """Start a cutflow with the two cuts that open every selection.

        Args:
            bad: Marks the events that have an object with unusable values, as (events,).

        Returns:
            A cutflow with the steps "event mask", for the user's `mask` and `mask_branches`, and
            "finite input", for `bad` and the weights.
        """
        is_unmasked = np.ones(self.count, bool)
        for mask in self._user_factors("mask", self.settings.mask_branches):
            is_unmasked = is_unmasked & (mask > 0)
        cutflow = Cutflow(self.count)
        cutflow.require("event mask", is_unmasked, Status.MASKED)
        cutflow.require_finite(~bad, np.isfinite(self.weights))
        return cutflow

    # Numbers for each event

    def column(self, name: str) -> Array:
        """Read one number for each event.

        Args:
            name: One of the user's `columns`, or else a branch. `Name[3]` is an element of a list.

        Returns:
            The values, as (events,) in double precision. A missing one is NaN.
        """
        if "columns" in self.objects and name in self.objects["columns"].fields:
            return numbers(self.objects["columns"][name], name).astype(float)
        return self.branches.column(name)

    @functools.cached_property
    def sqrt_s(self) -> Array:
        """√s in GeV, as (events,): from the settings, the dataset's metadata, or else the file."""
        stated = self._stated_sqrt_s()
        if stated is not None:
            return np.full(self.count, float(stated))
        in_file, reason = self._read_sqrt_s()
        energies = self._for_each_event(in_file)
        is_unknown = np.isnan(energies)
        for energy in np.unique(energies[~is_unknown]):
            self.choose("sqrt_s", f"{energy:g}", reason)
        if is_unknown.any():
            energies[is_unknown] = DEFAULT_SQRT_S
            self.choose("sqrt_s", f"{DEFAULT_SQRT_S:g}", "assumed, as the file does not show it")
        return energies

    def sqrt_s_in_file(self) -> Array:
        """Read the energy that the file itself shows, whatever is stated of it.

        Returns:
            √s in GeV, as (events,). It is NaN where the file does not show it.
        """
        return self._for_each_event(self._read_sqrt_s()[0])

    @abc.abstractmethod
    def identity(self) -> dict[str, Array]:
        """Read the numbers that identify the events.

        Returns:
            Those of `run`, `luminosityBlock` and `event` that the input has, each as (events,).
        """

    # The generator's information

    @abc.abstractmethod
    def has_record(self, level: str) -> bool:
        """Tell whether the file has generator particles.

        Args:
            level: `gen` for those after the shower, or `lhe` for those of the hard process.

        Returns:
            Whether `generator_leptons` can be called at this level.
        """

    def has_partons(self, level: str) -> bool:
        """Tell whether the generator's record holds more than the leptons.

        Args:
            level: `gen` or `lhe`.

        Returns:
            Whether `record` gives quarks and neutrinos at this level.
        """
        return self.has_record(level)

    def derived(self, function: Callable[["Source"], Derived]) -> Derived:
        """Call a function of the generator's records once for the chunk and its shifted copies."""
        key = (function,)
        if key not in self._cache:
            self._cache[key] = function(self)
        return cast(Derived, self._cache[key])

    def record(self, level: str) -> GeneratorRecord:
        """Return the generator's event record. It is read once, and no shift changes it.

        Args:
            level: `gen` or `lhe`. It need not be the `level` of the selection.

        Returns:
            All particles, with marks on the prompt ones, and the links to their mothers.

        Raises:
            InputError: The file has no record at this level.
        """
        return self._cached(self._read_record, level)

    def generator_leptons(self, level: str, flavour: int, with_tau_decays: bool) -> Particles:
        """Return the generator's prompt leptons, dressed with the photons in `dressing_cone`.

        Args:
            level: `gen` or `lhe`.
            flavour: 11 for electrons, or 13 for muons.
            with_tau_decays: Whether to include the leptons from the decays of prompt τ leptons.

        Returns:
            Particles among which only the leptons of this flavour are `usable`.
        """
        leptons = self._cached(self._dressed_leptons, level, with_tau_decays)
        return leptons.where(np.abs(leptons.pdg_id) == flavour)

    def partons_of_first_events(self) -> Array | None:
        """Read the incoming partons of the first few events, which show what a sample is.

        Returns:
            Their PDG codes in any order, as (first events, 2), or None if the file lacks them.
        """
        return None

    def incoming_partons(self) -> Array | None:
        """Read the incoming partons of every event.

        Returns:
            The PDG codes of those along +z and −z, as (events, 2), or None if the file lacks them.
        """
        return None

    # Systematic shifts

    def shifted(self, shift: Shift) -> Self:
        """Make a view of the chunk under a systematic shift.

        Args:
            shift: The changes of the momenta.

        Returns:
            The same chunk, whose `leptons`, `jets` and `met` give shifted momenta.
        """
        shifted = copy.copy(self)
        shifted._shift = shift
        return shifted

    def stored_collection(self, name: str) -> str | None:
        """Name the collection in which a hook finds a kind of object.

        Args:
            name: `electrons`, `muons` or `jets`.

        Returns:
            A name such as `Muon`, or None if these objects come from no such collection.
        """
        return None

    def with_scaled_objects(self, events: ak.Array, name: str, factor: Any) -> ak.Array | None:
        """Scale a kind of object within the events that a hook gets.

        Args:
            events: The chunk, as the hook gets it.
            name: `electrons`, `muons` or `jets`.
            factor: The factor on pT and on a jet's mass: one number, or one for each object.

        Returns:
            The changed events, or None if this input cannot be changed in that way.
        """
        if self.level != "reco":
            return None
        stored = self.stored_collection(name)
        if stored is None:
            return events
        # coffea's DelphesSchema has each field under both names.
        fields = {"pt", "PT", "mass", "Mass"} if name == "jets" else {"pt", "PT"}
        for field in fields & set(events[stored].fields):
            events = scaled_field(events, (stored, field), factor)
        return events

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        """Move MET within the events that a hook gets.

        Args:
            events: The chunk, as the hook gets it.
            change: What to add to px and py in GeV, as (events, 2).

        Returns:
            The changed events, or None if this input cannot be changed in that way.
        """
        return None

    # Bookkeeping

    def choose(self, setting: str, value: object, reason: str) -> None:
        """Record, for the summary, the value that a setting got from the input.

        Args:
            setting: The setting's name.
            value: Its value, which is kept as text.
            reason: A phrase such as "stated in the file".
        """
        self.choices.add(Choice(setting=setting, value=str(value), reason=reason))

    # What a format implements

    @abc.abstractmethod
    def _read_level(self) -> Level:
        """Return the level to use if the settings name none."""

    @abc.abstractmethod
    def _read_sqrt_s(self) -> tuple[Array | float | None, str]:
        """Find √s in the file, and say where. It is None or NaN where the file does not show it."""

    @abc.abstractmethod
    def _read_leptons(self, flavour: int, with_tau_decays: bool) -> Particles:
        """Read the file's leptons of one flavour. Only the identified ones are usable."""

    @abc.abstractmethod
    def _read_jets(self, settings: MetSettings) -> tuple[Particles, Array]:
        """Read the file's jets, and mark the rows that are b-tagged."""

    @abc.abstractmethod
    def _read_met(self, settings: MetSettings) -> Array:
        """Read px and py of the file's missing momentum, as (events, 2)."""

    @abc.abstractmethod
    def _read_record(self, level: str) -> GeneratorRecord:
        """Read the generator's particles, or raise an InputError if there are none."""

    def _read_object_field(self, name: str, field: str) -> Array:
        """Read a field of the file's `electrons`, `muons` or `jets`, if the format allows it."""
        raise InputError(f"{self.origin}: only reconstructed NanoAOD {name} have a field {field}")

    # The steps that the formats share

    def _cached(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method once for the chunk and all its shifted copies."""
        key = (method.__name__, *arguments)
        if key not in self._cache:
            self._cache[key] = method(*arguments)
        return self._cache[key]

    def _stated_sqrt_s(self) -> float | None:
        """Return the √s that the settings or else the dataset's metadata give."""
        if self.settings.sqrt_s is not None or "sqrt_s" not in self.metadata:
            return self.settings.sqrt_s
        stated = {"sqrt_s": self.metadata["sqrt_s"]}
        return Settings.parse(stated, f"{self.origin}: dataset metadata").sqrt_s

    def _for_each_event(self, energy: Array | float | None) -> Array:
        return np.broadcast_to(np.nan if energy is None else energy, self.count).astype(float)

    def _require_gev(self, pt: Array, kind: str) -> None:
        """Refuse transverse momenta that cannot be in GeV at this √s."""
        require_gev(pt, self.sqrt_s.max(initial=DEFAULT_SQRT_S), f"{self.origin}: its {kind}")

    def _dressed_leptons(self, level: str, with_tau_decays: bool) -> Particles:
        """Dress the generator's leptons of both flavours."""
        cone = self.settings.dressing_cone
        return self.record(level).leptons(cone, with_tau_decays=with_tau_decays)

    def _absent_leptons(self, name: str) -> Particles:
        """Note that the file lacks the `electrons` or the `muons`, and return empty lists."""
        self.absent_leptons.add(name)
        return Particles.none(self.count)

    def _nominal_leptons(self, with_tau_decays: bool) -> list[Particles]:
        """Return the electrons and the muons before any shift."""
        if "leptons" in self.objects:
            mixed = mixed_leptons(self.objects["leptons"], f"{self.origin}: leptons")
            self._require_gev(mixed.pt[mixed.usable], "leptons")
            is_muon = np.abs(mixed.pdg_id) == MUON
            return [mixed.where(~is_muon), mixed.where(is_muon)]
        by_kind = {}
        for name, flavour in FLAVOURS.items():
            if name in self.objects:
                collection = UserCollection(self.objects[name], name)
                leptons = collection.leptons(collection.flavours(flavour))
            else:
                leptons = self._read_leptons(flavour, with_tau_decays)
            self._require_gev(leptons.pt[leptons.usable], name)
            by_kind[name] = leptons
        return self._without_double_counting(by_kind["electrons"], by_kind["muons"])

    def _without_double_counting(self, electrons: Particles, muons: Particles) -> list[Particles]:
        """Keep a lepton that came among the other flavour from counting twice."""
        stray_muons = electrons.usable & (np.abs(electrons.pdg_id) == MUON)
        stray_electrons = muons.usable & (np.abs(muons.pdg_id) == ELECTRON)
        self._refuse_strays("electrons", "muons", stray_muons)
        self._refuse_strays("muons", "electrons", stray_electrons)
        is_one_list = (
            np.array_equal(electrons.offsets, muons.offsets)
            and np.array_equal(electrons.pdg_id, muons.pdg_id)
            and np.array_equal(electrons.phi, muons.phi, equal_nan=True)
        )
        if is_one_list:
            return [electrons.where(~stray_muons), muons.where(~stray_electrons)]
        return [electrons, muons]

    def _refuse_strays(self, name: str, other: str, strays: Array) -> None:
        """Refuse a user's list that holds the other flavour, while that is read from the file."""
        if name in self.objects and other not in self.objects and strays.any():
            raise InputError(
                f"{self.origin}: your {name} hold {other}, by their pdgId, which would count "
                f"beside the file's own. Pass {other} too, if only as empty lists."
            )

    def _nominal_jets(self, settings: MetSettings) -> Particles:
        """Return the jets before any shift."""
        if "jets" in self.objects:
            collection = UserCollection(self.objects["jets"], "jets")
            jets = collection.particles(0)
            is_tagged = self._is_tagged(collection, settings)
        else:
            jets, is_tagged = self._read_jets(settings)
        self._require_gev(jets.pt, "jets")
        return jets._replace(pdg_id=np.where(is_tagged, BOTTOM, 0).astype(np.int32))

    def _is_tagged(self, jets: Collection, settings: MetSettings) -> Array:
        """Mark the rows of the jets that pass the b tagger."""
        btag = self.tagger(settings)
        if btag is False:
            return np.ones(jets.offsets[-1], bool)
        advice = "Set btag to a name and a threshold, or to false if every jet counts as tagged."
        if btag is None:
            raise InputError(f"{self.origin}: no b tagger is known. {advice}")
        if btag.name not in jets:
            taggers = [name for name in self.branches.names() if name.startswith("Jet_btag")]
            if taggers:
                advice += f" The file's taggers: {', '.join(taggers)}."
            if settings.stated_tagger is not None:
                advice += " A fine-tuned model needs its own tagger, under the same name."
            raise jets.missing(btag.name, advice)
        if settings.stated_tagger is None:
            self.choose("btag", btag, "the usual one for this format")
        return jets[btag.name] > btag.threshold

    def _nominal_met(self, settings: MetSettings) -> Array:
        """Return px and py of the missing momentum before any shift."""
        if "met" in self.objects:
            met = transverse_vector(self.objects["met"], "met")
        else:
            met = self._read_met(settings)
        # Without neutrinos, generator-level MET is rightly near zero.
        self._require_gev(np.hypot(*met.T).clip(min=1), "missing momenta")
        return met
