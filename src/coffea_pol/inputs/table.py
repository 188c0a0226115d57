"""Flat tables, read through a column map."""

import functools
from typing import Any, Literal

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.objects import Objects
from coffea_pol.core.settings import BTag, JetSettings, Level, Settings
from coffea_pol.inputs.beams import energy_of_runs
from coffea_pol.inputs.branches import ArrayBranches, Branches, moved_vector, numbers, scaled_field
from coffea_pol.inputs.collection import MappedCollection, from_polar
from coffea_pol.inputs.column_map import Column, ColumnMap
from coffea_pol.inputs.nanoaod import IDENTITY
from coffea_pol.inputs.record import Record, hard_process_record, two_partons
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import ELECTRON, FLAVOURS, Particles

_IDENTITY_TYPES = (np.uint32, np.uint32, np.uint64)


def _is_exact(values: Array) -> bool:
    largest = 2.0 ** (np.finfo(values.dtype).nmant + 1)
    return bool(((np.abs(values) < largest) & (values == np.round(values))).all())


def _as_slots(column: Column) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


class Table(Source):
    def __init__(
        self, layout: ColumnMap, branches: Branches, settings: Settings, objects: Objects
    ) -> None:
        self._layout = layout
        self._gev = 1e-3 if layout.unit == "MeV" else 1.0
        super().__init__(branches, settings, objects)
        if self.level != layout.level:
            raise InputError(
                f"{self.origin}: this table ({layout.name}) has only the level {layout.level}, "
                f"not {self.level}"
            )
        self.weight_branch = layout.weight
        self.unskimmed = layout.is_skim is False
        if layout.btag_threshold is not None:
            self.default_btag = BTag(name=self._btag_column(), threshold=layout.btag_threshold)

    def _btag_column(self) -> str:
        """Name the map's own tagger by its column, which settings may also call `btag`."""
        column = self._layout.jets.btag if self._layout.jets else None
        return column if isinstance(column, str) and "jets" not in self.objects else "btag"

    def tagger(self, settings: JetSettings) -> BTag | Literal[False] | None:
        section = self._layout.jets
        is_untagged = section is not None and section.btag is None and "jets" not in self.objects
        if is_untagged and settings.btag is None:
            return False
        if settings.btag and settings.btag.name == "btag":
            return BTag(name=self._btag_column(), threshold=settings.btag.threshold)
        return super().tagger(settings)

    def _section(self, name: str) -> Any:
        section = getattr(self._layout, name)
        if section is None:
            raise InputError(
                f"{self.origin}: its layout ({self._layout.name}) has no {name}. "
                "If the file has them, name their columns with --column-map."
            )
        return section

    def _collection(self, name: str, more: str | None = None) -> tuple[MappedCollection, Array]:
        """Open a section, with one `more` column, and mark the rows that meet its requirements."""
        section = self._section(name)
        columns = section.columns()
        if more and more not in columns:
            columns[more] = section.with_slots(self._with_prefix(more))
        table = MappedCollection(self.branches, columns, self._gev)
        return table, table.passing(section.require, f"{name}.require")

    def _with_prefix(self, tagger: str) -> str:
        """Put back the `Jet_` that a tagger's name has lost, if its column has one."""
        section = self._section("jets")
        prefixed = f"Jet_{tagger}"
        return prefixed if prefixed == section.btag or prefixed in self.branches else tagger

    def _own_level(self) -> Level:
        return self._layout.level

    def _own_weights(self) -> Array | None:
        layout = self._layout
        if layout.weight is None:
            return None if layout.level == "reco" else np.ones(self.count)
        if layout.data_if_equal is None:
            return self._weight_column(layout.weight)
        first, second = map(self.branches.per_event, layout.data_if_equal)
        # No simulated sample has the number 0.
        is_data = (first == second) | (second == 0)
        if is_data.all() and layout.weight not in self.branches:
            return None
        weights = self._weight_column(layout.weight)
        return None if is_data.all() else np.where(is_data, 1, weights)

    def _weight_column(self, name: str) -> Array:
        """Read the generator's weight. Of a list, the first is the nominal one."""
        if name in self.branches and self.branches[name].ndim == 2:
            return numbers(ak.firsts(self.branches[name]), f"{self.origin}: {name}")
        return self.branches.per_event(name)

    def _own_sqrt_s(self) -> tuple[Array | float | None, str]:
        layout = self._layout
        if not (layout.sqrt_s_from_run and layout.run):
            return layout.sqrt_s, f"from the layout ({layout.name})"
        runs = self.branches.per_event(layout.run)
        # The first period also takes any earlier run.
        runs = np.maximum(runs, min(layout.sqrt_s_from_run))
        return energy_of_runs(runs, layout.sqrt_s_from_run), "from the run number"

    def first_partons(self) -> Array | None:
        section = self._layout.particles
        if not (section and isinstance(section.pdgId, str) and isinstance(section.status, str)):
            return None
        return two_partons(
            self.branches.head(section.pdgId), self.branches.head(section.status) == -1
        )

    def with_scaled_objects(self, events: ak.Array, name: str, factor: Any) -> ak.Array | None:
        if self._layout.particles:
            return None
        is_mixed = name in FLAVOURS and self._layout.leptons is not None
        section = self._layout.leptons if is_mixed else getattr(self._layout, name)
        if section is None:
            return events
        columns = section.columns()
        stored = ArrayBranches(events)
        fields = {"pt", "px", "py", "pz", "energy"} | ({"mass"} if name == "jets" else set())
        for field in fields & set(columns):
            for slot, column in enumerate(_as_slots(columns[field])):
                if not (path := stored.path(column)):
                    return None
                factors = factor
                if is_mixed:
                    codes = stored.member(_as_slots(columns["pdgId"])[slot])
                    factors = ak.where(abs(codes) == FLAVOURS[name], factor, 1.0)
                events = scaled_field(events, path, factors)
        return events

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        met = self._layout.met
        if met is None:
            return None if self._layout.particles else events
        stored = ArrayBranches(events)
        is_polar = bool(met.pt and met.phi)
        columns = (met.pt, met.phi) if is_polar else (met.px, met.py)
        first, second = (stored.path(str(column)) for column in columns)
        if not (first and second):
            return None
        change = change / self._gev
        if is_polar:
            return moved_vector(events, first, second, change)
        events = ak.with_field(events, events[first] + change[:, 0], first)
        return ak.with_field(events, events[second] + change[:, 1], second)

    def identity(self) -> dict[str, Array]:
        found = {}
        for name, dtype in zip(IDENTITY, _IDENTITY_TYPES, strict=True):
            if column := getattr(self._layout, name):
                values = self.branches.per_event(column)
                if values.dtype.kind == "f" and not _is_exact(values):
                    raise InputError(f"{self.origin}: {column} must hold an exact whole number")
                # A signed 32-bit column wraps round at 2³¹.
                exact = values.view(np.uint32) if values.dtype == np.int32 else values
                found[name] = exact.astype(dtype)
        return found

    def has_record(self, level: str) -> bool:
        return level == self.level != "reco"

    def _read_record(self, level: str) -> Record:
        if not self.has_record(level):
            raise InputError(f"{self.origin}: this table has no particles at the level {level}")
        table, passes = self._collection("particles")
        return hard_process_record(
            table.particles(table["pdgId"]).where(passes),
            table.get("status"),
            table.deferred("mother"),
        )

    def has_partons(self, level: str) -> bool:
        return self._layout.particles is not None and self.has_record(level)

    @functools.cached_property
    def _all_leptons(self) -> Particles:
        table, passes = self._collection("leptons")
        return table.leptons(np.abs(table["pdgId"].astype(np.float32))).where(passes)

    def _own_leptons(self, flavour: int, with_tau_decays: bool) -> Particles:
        if self._layout.particles:
            return super().generator_leptons(self.level, flavour, with_tau_decays)
        if self._layout.leptons:
            # Code 0 is a lepton without charge or flavour, which makes its event bad input.
            return self._all_leptons.where(np.isin(np.abs(self._all_leptons.pdg_id), (0, flavour)))
        name = "electrons" if flavour == ELECTRON else "muons"
        if getattr(self._layout, name) is None:
            self.absent.add(name)
            return Particles.none(self.count)
        table, passes = self._collection(name)
        return table.leptons(table.flavours(flavour)).where(passes)

    def generator_leptons(self, level: str, flavour: int, with_tau_decays: bool) -> Particles:
        if self.has_record(level):
            return self._own_leptons(flavour, with_tau_decays)
        return super().generator_leptons(level, flavour, with_tau_decays)

    def _own_jets(self, settings: JetSettings) -> tuple[Particles, Array]:
        if self._layout.particles:
            quarks = self.record(self.level).bottom_quarks()
            return quarks, quarks.usable
        btag = self.tagger(settings)
        table, passes = self._collection("jets", btag.name if btag else None)
        return table.particles(0).where(passes), self._tagged(table, settings)

    def _own_met(self, settings: JetSettings) -> Array:
        if self._layout.particles:
            return self.record(self.level).neutrino_sum()
        met, read = self._section("met"), self.branches.per_event
        if met.pt and met.phi:
            return from_polar(read(met.pt), read(met.phi)) * self._gev
        return np.column_stack([read(met.px), read(met.py)]).astype(float) * self._gev
