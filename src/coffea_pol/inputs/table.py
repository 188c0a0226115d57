"""Flat tables, read through a column map."""

import functools
from typing import Any, Literal

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.objects import Objects
from coffea_pol.core.settings import BTag, Level, MetSettings, Settings
from coffea_pol.inputs.beams import energy_of_runs
from coffea_pol.inputs.branches import ArrayBranches, Branches, moved_vector, numbers, scaled_field
from coffea_pol.inputs.collection import MappedCollection, from_polar
from coffea_pol.inputs.column_map import UNITS_IN_GEV, ColumnMap, as_slots
from coffea_pol.inputs.nanoaod import IDENTITY
from coffea_pol.inputs.record import GeneratorRecord, hard_process_record, two_partons
from coffea_pol.inputs.source import LEPTON_KINDS, Source
from coffea_pol.inputs.truth_columns import has_truth_columns, truth_record
from coffea_pol.inputs.units import require_radians
from coffea_pol.physics.particles import FLAVOURS, Particles

_IDENTITY_TYPES = (np.uint32, np.uint32, np.uint64)


def _are_exact_integers(values: Array) -> bool:
    """Tell whether floats are whole numbers, and small enough to have kept every digit."""
    largest = 2.0 ** (np.finfo(values.dtype).nmant + 1)
    is_exact = (np.abs(values) < largest) & (values == np.round(values))
    return bool(is_exact.all())


class FlatTable(Source):
    """A chunk of a flat table, whose layout says which column holds what."""

    def __init__(
        self, layout: ColumnMap, branches: Branches, settings: Settings, objects: Objects
    ) -> None:
        self._layout = layout
        self._unit_in_gev = UNITS_IN_GEV[layout.unit]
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
        section = self._layout.jets
        if section and isinstance(section.btag, str) and "jets" not in self.objects:
            return section.btag
        return "btag"

    def tagger(self, settings: MetSettings) -> BTag | Literal[False] | None:
        section = self._layout.jets
        has_no_tagger = section is not None and section.btag is None and "jets" not in self.objects
        stated = settings.stated_tagger
        if has_no_tagger and stated is None:
            return False
        if stated and stated.name == "btag":
            return BTag(name=self._btag_column(), threshold=stated.threshold)
        return super().tagger(settings)

    def _section(self, name: str) -> Any:
        """Return a section of the layout, such as `jets`, or raise an InputError."""
        section = getattr(self._layout, name)
        if section is None:
            raise InputError(
                f"{self.origin}: its layout ({self._layout.name}) has no {name}. "
                f"If the file has them, name their columns under [{name}] in a --column-map."
            )
        return section

    def _collection(self, name: str, tagger: str | None = None) -> tuple[MappedCollection, Array]:
        """Open a section, with any tagger as a field, and mark the rows that pass `require`."""
        section = self._section(name)
        columns = section.columns()
        if tagger and tagger not in columns:
            columns[tagger] = section.with_slots(self._tagger_column(tagger))
        collection = MappedCollection(self.branches, columns, self._unit_in_gev)
        return collection, collection.passing(section.require, f"{name}.require")

    def _tagger_column(self, tagger: str) -> str:
        """Put back the `Jet_` that a tagger's name has lost, if its column has one."""
        prefixed = f"Jet_{tagger}"
        if prefixed == self._section("jets").btag or prefixed in self.branches:
            return prefixed
        return tagger

    def _read_level(self) -> Level:
        return self._layout.level

    def _read_weights(self) -> Array | None:
        """Read the weights. With `data_if_equal`, two columns tell data from simulation."""
        layout = self._layout
        if layout.weight is None:
            is_simulated = layout.level != "reco" or self._has_truth_columns
            return np.ones(self.count) if is_simulated else None
        if layout.data_if_equal is None:
            return self._weight_column(layout.weight)
        run_number, sample_number = map(self.branches.per_event, layout.data_if_equal)
        # No simulated sample has the number 0.
        is_data = (run_number == sample_number) | (sample_number == 0)
        if is_data.all() and layout.weight not in self.branches:
            return None
        # Read even for data, since which branches are read must not depend on the values.
        weights = self._weight_column(layout.weight)
        return None if is_data.all() else np.where(is_data, 1, weights)

    def _weight_column(self, name: str) -> Array:
        """Read the generator's weight. Of a list, the first is the nominal one."""
        if not self.branches.has_column(name):
            raise InputError(
                f"{self.origin}: no branch {name}, which the layout names as the weight. If these "
                "are data, set is_data = true."
            )
        if name in self.branches and self.branches[name].ndim == 2:
            return numbers(ak.firsts(self.branches[name]), f"{self.origin}: {name}")
        return self.branches.per_event(name)

    def _read_sqrt_s(self) -> tuple[Array | float | None, str]:
        layout = self._layout
        if not (layout.sqrt_s_from_run and layout.run):
            return layout.sqrt_s, f"from the layout ({layout.name})"
        runs = self.branches.per_event(layout.run)
        # The first period also takes any earlier run.
        runs = np.maximum(runs, min(layout.sqrt_s_from_run))
        return energy_of_runs(runs, layout.sqrt_s_from_run), "from the run number"

    def partons_of_first_events(self) -> Array | None:
        section = self._layout.particles
        if not (section and isinstance(section.pdgId, str) and isinstance(section.status, str)):
            return None
        codes = self.branches.head(section.pdgId)
        return two_partons(codes, self.branches.head(section.status), [-1])

    def with_scaled_objects(self, events: ak.Array, name: str, factor: Any) -> ak.Array | None:
        if self._layout.particles:
            return None
        mixes_flavours = name in FLAVOURS and self._layout.leptons is not None
        section = self._layout.leptons if mixes_flavours else getattr(self._layout, name)
        if section is None:
            return events
        columns = section.columns()
        hook_branches = ArrayBranches(events)
        scaled_fields = {"pt", "px", "py", "pz", "energy"}
        if name == "jets":
            scaled_fields.add("mass")
        for field in scaled_fields & set(columns):
            for slot, column in enumerate(as_slots(columns[field])):
                if column == 0:  # a mass that is given as zero
                    continue
                path = hook_branches.path(column) if isinstance(column, str) else None
                if not path:
                    return None
                factors = factor
                if mixes_flavours:
                    code = as_slots(columns["pdgId"])[slot]
                    is_column = isinstance(code, str)
                    codes = hook_branches.member(str(code)) if is_column else np.array([code])
                    factors = ak.where(abs(codes) == FLAVOURS[name], factor, 1.0)
                events = scaled_field(events, path, factors)
        return events

    def with_moved_met(self, events: ak.Array, change: Array) -> ak.Array | None:
        met = self._layout.met
        if met is None:
            return None if self._layout.particles else events
        hook_branches = ArrayBranches(events)
        change = change / self._unit_in_gev
        if met.pt and met.phi:
            pt_path = hook_branches.path(met.pt)
            phi_path = hook_branches.path(met.phi)
            if not (pt_path and phi_path):
                return None
            return moved_vector(events, pt_path, phi_path, change)
        px_path = hook_branches.path(str(met.px))
        py_path = hook_branches.path(str(met.py))
        if not (px_path and py_path):
            return None
        events = ak.with_field(events, events[px_path] + change[:, 0], px_path)
        return ak.with_field(events, events[py_path] + change[:, 1], py_path)

    def identity(self) -> dict[str, Array]:
        identity = {}
        for name, dtype in zip(IDENTITY, _IDENTITY_TYPES, strict=True):
            if column := getattr(self._layout, name):
                identity[name] = self._whole_numbers(column).astype(dtype)
        return identity

    def _whole_numbers(self, column: str) -> Array:
        """Read a column of identifying numbers, which must have kept every digit."""
        values = self.branches.per_event(column)
        if values.dtype.kind == "f" and not _are_exact_integers(values):
            raise InputError(f"{self.origin}: {column} must hold an exact whole number")
        if values.dtype == np.int32:  # a signed 32-bit column wraps round at 2³¹
            return values.view(np.uint32)
        return values

    def has_record(self, level: str) -> bool:
        return level == self.level and level != "reco"

    @functools.cached_property
    def _has_truth_columns(self) -> bool:
        """Whether the layout has a section `[truth]`, and this file its columns."""
        section = self._layout.truth
        return section is not None and has_truth_columns(self.branches, section)

    def _read_record(self, level: str) -> GeneratorRecord:
        if self._layout.truth and level == "lhe":
            record = truth_record(self.branches, self._layout.truth, self._layout.unit)
            self._require_gev(record.particles.pt[record.particles.usable], "truth particles")
            return record
        if not self.has_record(level):
            raise InputError(f"{self.origin}: this table has no particles at the level {level}")
        collection, passes = self._collection("particles")
        return hard_process_record(
            collection.particles(collection["pdgId"]).where(passes),
            status=collection.get("status"),
            mothers=collection.deferred("mother"),
        )

    def has_partons(self, level: str) -> bool:
        if self._layout.truth:
            return level == "lhe" and self._has_truth_columns
        return self._layout.particles is not None and self.has_record(level)

    @functools.cached_property
    def _mixed_leptons(self) -> Particles:
        """The leptons of the section `[leptons]`, which holds both flavours."""
        collection, passes = self._collection("leptons")
        flavours = np.abs(collection["pdgId"].astype(np.float32))
        return collection.leptons(flavours).where(passes)

    def _read_leptons(self, flavour: int, with_tau_decays: bool) -> Particles:
        if self._layout.particles:
            return super().generator_leptons(self.level, flavour, with_tau_decays)
        if self._layout.leptons:
            leptons = self._mixed_leptons
            # Code 0 is a lepton without charge or flavour, which makes its event bad input.
            return leptons.where(np.isin(np.abs(leptons.pdg_id), (0, flavour)))
        name = LEPTON_KINDS[flavour]
        if getattr(self._layout, name) is None:
            return self._absent_leptons(name)
        collection, passes = self._collection(name)
        return collection.leptons(collection.flavours(flavour)).where(passes)

    def generator_leptons(self, level: str, flavour: int, with_tau_decays: bool) -> Particles:
        """Return the table's own leptons, if they are the generator's at this level."""
        if self.has_record(level):
            return self._read_leptons(flavour, with_tau_decays)
        if self._layout.truth:  # its leptons need be neither final nor dressed
            raise InputError(f"{self.origin}: this table has no leptons at the level {level}")
        return super().generator_leptons(level, flavour, with_tau_decays)

    def _read_jets(self, settings: MetSettings) -> tuple[Particles, Array]:
        if self._layout.particles:
            quarks = self.record(self.level).bottom_quarks()
            return quarks, quarks.usable
        btag = self.tagger(settings)
        collection, passes = self._collection("jets", tagger=btag.name if btag else None)
        jets = collection.particles(0).where(passes)
        return jets, self._is_tagged(collection, settings)

    def _read_met(self, settings: MetSettings) -> Array:
        if self._layout.particles:
            return self.record(self.level).neutrino_sum()
        section = self._section("met")
        read = self.branches.per_event
        if section.pt and section.phi:
            phi = read(section.phi)
            require_radians(phi, f"{self.origin}: {section.phi}")
            met = from_polar(read(section.pt), phi)
        else:
            met = np.column_stack([read(section.px), read(section.py)]).astype(float)
        return met * self._unit_in_gev
