"""What an analysis can ask of a chunk of events, whatever its format."""

import abc
import copy
import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Status
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.core.objects import WHOLE_WEIGHTS, Objects
from coffea_pol.core.settings import (
    DEFAULT_SQRT_S,
    BTag,
    JetSettings,
    Level,
    Settings,
)
from coffea_pol.inputs.branches import Branches, concrete, numbers
from coffea_pol.inputs.collection import Collection, from_polar
from coffea_pol.inputs.record import BOTTOM, Record
from coffea_pol.inputs.shifts import Shift, ShiftedMet, transverse_gain
from coffea_pol.inputs.units import require_gev
from coffea_pol.inputs.user_arrays import UserCollection, transverse_vector
from coffea_pol.inputs.weight_factors import holds_generator_weight
from coffea_pol.physics.matching import jets_holding
from coffea_pol.physics.particles import ELECTRON, FLAVOURS, MUON, Particles

COLLECTION_SETTINGS = {
    "electrons": "electron_collection",
    "muons": "muon_collection",
    "jets": "jet_collection",
}


class Choice(NamedTuple):
    """A setting that was left to the input, the value that it got, and why."""

    setting: str
    value: str
    reason: str


class Source(abc.ABC):
    """Gives the user's own objects where there are any, and otherwise the file's, at `level`."""

    default_btag: BTag | None = None
    weight_branch: str | None = None
    # Whether files of this format hold every event that was generated.
    unskimmed = False

    def __init__(self, branches: Branches, settings: Settings, objects: Objects) -> None:
        self.branches, self.metadata, self.settings = branches, branches.metadata, settings
        self.origin, self.count = branches.origin, branches.count
        self.level: str = settings.level or self._own_level()
        if settings.is_data and self.level != "reco":
            raise InputError(f"{self.origin}: is given as data, which has no level {self.level}")
        self.objects = {name: ak.Array(value) for name, value in objects.items()}
        for name, array in self.objects.items():
            if ak.backend(array) != "typetracer" and len(array) != self.count:
                raise InputError(
                    f"{self.origin}: {name} has {len(array)} entries for {self.count} events. "
                    "Keep every event, and reject events with `mask`."
                )
        # What the user should know of how this file was read.
        self.notes: list[str] = []
        self.choices: set[Choice] = set()
        self.absent: set[str] = set()
        self.normalised_by: set[str] = set()
        self._shift: Shift | None = None
        self._cache: dict[tuple[Any, ...], Any] = {}

    @abc.abstractmethod
    def _own_level(self) -> Level: ...

    @abc.abstractmethod
    def _own_weights(self) -> Array | None:
        """None for collision data."""

    @abc.abstractmethod
    def _own_sqrt_s(self) -> tuple[Array | float | None, str]:
        """Find √s in the file, and say where. It is None or NaN where the file does not show it."""

    @abc.abstractmethod
    def _own_leptons(self, flavour: int, with_tau_decays: bool) -> Particles: ...

    @abc.abstractmethod
    def _own_jets(self, settings: JetSettings) -> tuple[Particles, Array]: ...

    @abc.abstractmethod
    def _own_met(self, settings: JetSettings) -> Array: ...

    @abc.abstractmethod
    def _read_record(self, level: str) -> Record: ...

    @abc.abstractmethod
    def has_record(self, level: str) -> bool: ...

    @abc.abstractmethod
    def identity(self) -> dict[str, Array]:
        """run, luminosityBlock and event, where the input has them."""

    def choose(self, setting: str, value: object, reason: str) -> None:
        """Record the value that the input gave to a setting, for the summary."""
        self.choices.add(Choice(setting, str(value), reason))

    def first_partons(self) -> Array | None:
        """Give the PDG codes of the first events' incoming partons, as (events, 2), if known."""
        return None

    def incoming_partons(self) -> Array | None:
        """(events, 2): the PDG codes of those along +z and −z, where the file has them."""
        return None

    def stored_collection(self, name: str) -> str | None:
        """Name the collection in which a hook finds the `electrons`, `muons` or `jets`, if any."""
        return None

    def with_scaled_objects(self, events: ak.Array, name: str, factor: Any) -> ak.Array | None:
        """Scale the `electrons`, `muons` or `jets` within a hook's events, if that can be done."""
        return None

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        """Add px and py, of shape (events, 2), to MET within a hook's events, if it can be done."""
        return None

    def shifted(self, shift: Shift) -> Self:
        """Return the same chunk, whose `leptons`, `jets` and `met` give shifted momenta."""
        shifted = copy.copy(self)
        shifted._shift = shift
        return shifted

    def _once(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = (function.__name__, *arguments)
        if key not in self._cache:
            self._cache[key] = function(*arguments)
        return self._cache[key]

    def record(self, level: str) -> Record:
        return self._once(self._read_record, level)

    def has_partons(self, level: str) -> bool:
        """Whether its record holds more than the leptons."""
        return self.has_record(level)

    def _dressed(self, level: str, with_tau_decays: bool) -> Particles:
        cone = self.settings.dressing_cone
        return self.record(level).leptons(cone, with_tau_decays=with_tau_decays)

    def generator_leptons(self, level: str, flavour: int, with_tau_decays: bool) -> Particles:
        leptons = self._once(self._dressed, level, with_tau_decays)
        return leptons.where(np.abs(leptons.pdg_id) == flavour)

    def leptons(self, *, with_tau_decays: bool = False) -> list[Particles]:
        """Return the `electrons`, then the `muons`. A lepton's own `pdgId` decides its flavour.

        `with_tau_decays` matters at generator level only.
        """
        return self._shifted_leptons(self._nominal_leptons(with_tau_decays))

    def _nominal_leptons(self, with_tau_decays: bool) -> list[Particles]:
        leptons = {}
        for name, flavour in FLAVOURS.items():
            if name in self.objects:
                collection = UserCollection(self.objects[name], name)
                leptons[name] = collection.leptons(collection.flavours(flavour))
            else:
                leptons[name] = self._own_leptons(flavour, with_tau_decays)
            self._require_gev(leptons[name].pt[leptons[name].usable], name)
        return self._each_once(leptons["electrons"], leptons["muons"])

    def _shifted_leptons(self, nominal: list[Particles]) -> list[Particles]:
        """Apply the shift. A factor goes by each lepton's own flavour, and a field by its list."""
        lists = dict(zip(FLAVOURS, nominal, strict=True))
        for name, flavour in FLAVOURS.items():
            change = getattr(self._shift, name, None)
            if isinstance(change, str):
                lists[name] = lists[name]._replace(pt=self.object_field(name, change))
            elif change is not None:
                for key, leptons in lists.items():
                    factors = np.where(np.abs(leptons.pdg_id) == flavour, change, 1.0)
                    lists[key] = leptons._replace(pt=leptons.pt * factors)
        return list(lists.values())

    def _each_once(self, electrons: Particles, muons: Particles) -> list[Particles]:
        """Keep a lepton that came among the other flavour from counting twice."""
        stray_muons = electrons.usable & (np.abs(electrons.pdg_id) == MUON)
        stray_electrons = muons.usable & (np.abs(muons.pdg_id) == ELECTRON)
        for name, other, strays in (
            ("electrons", "muons", stray_muons),
            ("muons", "electrons", stray_electrons),
        ):
            if name in self.objects and other not in self.objects and strays.any():
                raise InputError(
                    f"{self.origin}: your {name} hold {other}, by their pdgId, which would count "
                    f"beside the file's own. Pass {other} too, if only as empty lists."
                )
        is_one_list = np.array_equal(electrons.offsets, muons.offsets) and np.array_equal(
            electrons.pdg_id, muons.pdg_id
        )
        if is_one_list and np.array_equal(electrons.phi, muons.phi, equal_nan=True):
            return [electrons.where(~stray_muons), muons.where(~stray_electrons)]
        return [electrons, muons]

    def _require_gev(self, pt: Array, what: str) -> None:
        require_gev(pt, self.sqrt_s.max(initial=DEFAULT_SQRT_S), f"{self.origin}: its {what}")

    def object_field(self, name: str, field: str) -> Array:
        """Read a field of the `electrons`, `muons` or `jets`, with a value for each row."""
        if name in self.objects:
            return UserCollection(self.objects[name], name)[field]
        return self._own_object_field(name, field)

    def _own_object_field(self, name: str, field: str) -> Array:
        raise InputError(f"{self.origin}: only reconstructed NanoAOD {name} have a field {field}")

    def jets(self, settings: JetSettings) -> Particles:
        """Return the jets. Tagged ones have the PDG code of a b quark, and the others 0."""
        return self._shifted_jets(self._nominal_jets(settings))

    def _shifted_jets(self, jets: Particles) -> Particles:
        change = self._shift.jets if self._shift else None
        if change is None:
            return jets
        factors: Any = change
        if isinstance(change, str):
            shifted_pt = self.object_field("jets", change)
            factors = np.divide(shifted_pt, jets.pt, out=np.ones(len(jets.pt)), where=jets.pt > 0)
        return jets._replace(pt=jets.pt * factors, mass=jets.mass * factors)

    def _nominal_jets(self, settings: JetSettings) -> Particles:
        if "jets" in self.objects:
            collection = UserCollection(self.objects["jets"], "jets")
            jets, tagged = collection.particles(0), self._tagged(collection, settings)
        else:
            jets, tagged = self._own_jets(settings)
        self._require_gev(jets.pt, "jets")
        return jets._replace(pdg_id=np.where(tagged, BOTTOM, 0).astype(np.int32))

    def tagger(self, settings: JetSettings) -> BTag | Literal[False] | None:
        """Give the b tagger in use: False if every jet is tagged, and None if none is known."""
        return self.default_btag if settings.btag is None else settings.btag

    def _tagged(self, jets: Collection, settings: JetSettings) -> Array:
        btag = self.tagger(settings)
        if btag is False:
            return np.ones(jets.offsets[-1], bool)
        advice = "Set btag to a name and a threshold, or to false if every jet counts as tagged."
        if btag is None:
            raise InputError(f"{self.origin}: no b tagger is known. {advice}")
        if btag.name not in jets:
            present = [name for name in self.branches.names() if name.startswith("Jet_btag")]
            listing = f" The file's taggers: {', '.join(present)}." if present else ""
            raise jets.missing(btag.name, advice + listing)
        if settings.btag is None:
            self.choose("btag", btag, "the usual one for this format")
        return jets[btag.name] > btag.threshold

    def met(self, settings: JetSettings) -> Array:
        """Return px and py of the missing momentum, as (events, 2)."""
        if "met" in self.objects:
            met = transverse_vector(self.objects["met"], "met")
        else:
            met = self._own_met(settings)
        # Without neutrinos, generator-level MET is rightly near zero.
        self._require_gev(np.hypot(*met.T).clip(min=1), "missing momenta")
        return self._shifted_met(met, self._shift, settings) if self._shift else met

    def _shifted_met(self, met: Array, shift: Shift, settings: JetSettings) -> Array:
        """Balance the shifted leptons and jets, and apply MET's own shift."""
        if isinstance(shift.met, ShiftedMet):
            return from_polar(self.column(shift.met.pt), self.column(shift.met.phi))
        leptons = self._nominal_leptons(with_tau_decays=True)
        for nominal, shifted in zip(leptons, self._shifted_leptons(leptons), strict=True):
            met = met - transverse_gain(nominal, shifted)
        if shift.jets is not None:
            jets = self._nominal_jets(settings)
            for flavour in leptons:  # a jet that is a lepton does not have the jets' energy scale
                jets = jets.where(~jets_holding(jets, flavour))
            met = met - transverse_gain(jets, self._shifted_jets(jets))
        return met * (shift.met or 1.0)

    @functools.cached_property
    def _file_weights(self) -> Array | None:
        if self.settings.is_data:
            return None
        weights = self._own_weights()
        if weights is None and self.settings.is_data is False and self.count:
            raise InputError(
                f"{self.origin}: is given as simulation, but has no generator weights. In "
                "templates, give a background that comes from data as a `histogram`."
            )
        return weights

    def stored_weights(self) -> Array | None:
        """Return the generator weights that the file has, even if it is given as data."""
        return self._own_weights()

    @property
    def simulated(self) -> bool:
        return self._file_weights is not None

    @functools.cached_property
    def generator_weights(self) -> Array:
        weights = self._file_weights
        return np.ones(self.count) if weights is None else weights.astype(float)

    def _given(self, name: str) -> Array:
        return numbers(concrete(self.objects[name]), name)

    def _factors(self, name: str, branch_names: tuple[str, ...]) -> list[Array]:
        factors = [self.branches.per_event(branch) for branch in branch_names]
        if name in self.objects:
            factors.append(self._given(name))
        return factors

    @functools.cached_property
    def weights(self) -> Array:
        """The generator's weight times the user's. What is stated to be data has the weight 1."""
        return self.generator_weights if self.settings.is_data else self.weights_without(None)

    def weights_without(self, branch: str | None) -> Array:
        names = tuple(name for name in self.settings.weight_branches if name != branch)
        is_given = WHOLE_WEIGHTS in self.objects
        base = self._given(WHOLE_WEIGHTS).astype(float) if is_given else self.generator_weights
        with np.errstate(invalid="ignore"):
            return functools.reduce(np.multiply, self._factors("weights", names), base)

    def require_factor(self, name: str, factor: Array, cure: str) -> None:
        """Refuse a factor on the event weight that holds the generator's weight once more."""
        if not self.simulated:
            return
        if name == self.weight_branch or holds_generator_weight(factor, self.generator_weights):
            raise ConfigError(
                f"{self.origin}: {name} multiplies the generator's weight, but already holds it, "
                f"so that would count twice. {cure}"
            )

    def require_factors(self) -> None:
        """Refuse the `weight_branches` and `weights` that hold the generator's weight."""
        has_own_weights = "weights" in self.objects or WHOLE_WEIGHTS in self.objects
        if self.settings.is_data:
            if has_own_weights:
                self.notes.append("These are data, so your weights were not used.")
            return
        if WHOLE_WEIGHTS in self.objects and self.settings.weight_branches:
            raise ConfigError(
                f"{self.origin}: your Weights object is the whole event weight, so weight_branches "
                f"could count twice. Add {self.settings.weight_branches[0]} to the object if it "
                "lacks it, and leave out weight_branches."
            )
        for branch in self.settings.weight_branches:
            cure = "Leave it out of weight_branches, which are for the corrections alone."
            self.require_factor(branch, self.branches.per_event(branch), cure)
        if "weights" in self.objects:
            cure = (
                "Give the corrections alone, without that weight or its sign; or give the whole "
                "weight as coffea's Weights object."
            )
            self.require_factor("your array of weights", self._given("weights"), cure)

    def column(self, name: str) -> Array:
        """One of the user's `columns`, or else a branch."""
        if "columns" in self.objects and name in self.objects["columns"].fields:
            return numbers(self.objects["columns"][name], name).astype(float)
        return self.branches.column(name)

    @functools.cached_property
    def sqrt_s(self) -> Array:
        """Give each event's √s: from the settings, the dataset's metadata, or else the file."""
        value = self.settings.sqrt_s
        if value is None and "sqrt_s" in self.metadata:
            stated = {"sqrt_s": self.metadata["sqrt_s"]}
            value = Settings.parse(stated, f"{self.origin}: dataset metadata").sqrt_s
        if value is not None:
            return np.full(self.count, float(value))
        found, reason = self._own_sqrt_s()
        energies = np.broadcast_to(np.nan if found is None else found, self.count).astype(float)
        unknown = np.isnan(energies)
        for energy in np.unique(energies[~unknown]):
            self.choose("sqrt_s", f"{energy:g}", reason)
        if unknown.any():
            energies[unknown] = DEFAULT_SQRT_S
            self.choose("sqrt_s", f"{DEFAULT_SQRT_S:g}", "assumed, as the file does not show it")
        return energies

    def start_cutflow(self, bad: Array) -> Cutflow:
        """The two cuts that open every selection. `bad` marks events with unusable objects."""
        masks = [factor > 0 for factor in self._factors("mask", self.settings.mask_branches)]
        cutflow = Cutflow(self.count)
        everything = np.ones(self.count, bool)
        cutflow.require(
            "event mask", functools.reduce(np.logical_and, masks, everything), Status.MASKED
        )
        cutflow.require_finite(~bad, np.isfinite(self.weights))
        return cutflow

    def branches_used(self) -> frozenset[str]:
        """Those that were read, and those whose presence mattered."""
        return frozenset(self.branches.found)
