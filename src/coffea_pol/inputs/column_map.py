"""Column maps, which say where a flat table keeps its objects."""

import functools
import tomllib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Literal, Self

import pydantic

from coffea_pol.core.config import Config, read_toml, setting
from coffea_pol.core.settings import Identification, Level, SqrtS
from coffea_pol.inputs.record import TOP

# One name, or a name for each slot.
Column = str | tuple[str, ...]
# Here a slot may have a number, which holds in every event, in place of a name.
ColumnOrNumbers = str | tuple[str | pydantic.StrictInt | pydantic.FiniteFloat, ...]
Unit = Literal["GeV", "MeV"]
UNITS_IN_GEV = {"GeV": 1.0, "MeV": 1e-3}


def as_slots(column: ColumnOrNumbers) -> tuple[str | float, ...]:
    """Return a field's names and numbers as a tuple, also if it is one jagged column."""
    return (column,) if isinstance(column, str) else column


class Section(Config):
    """The columns of one kind of object, such as `[muons]` in a column map.

    A field names a column with a list for each event (`lep_pt`), or a member of the objects in one
    (`muons.fP.fX`). A table with one column for each object gives a list of names instead, or
    `slots` and a name with `{}`. Objects with neither `mass` nor `energy` are massless.
    """

    slots: tuple[str, ...] = setting(
        (), 'The texts that `{}` stands for, as in `["1", "2"]` with `pt = "pt{}"`.'
    )
    pt: Column | None = setting(
        None, "The transverse momentum. Give `pt`, `eta` and `phi`, or `px`, `py` and `pz`."
    )
    eta: Column | None = setting(None, "The pseudorapidity.")
    phi: Column | None = setting(None, "The azimuth, in radians.")
    px: Column | None = setting(None, "The momentum along x.")
    py: Column | None = setting(None, "The momentum along y.")
    pz: Column | None = setting(None, "The momentum along the beam.")
    mass: ColumnOrNumbers | None = setting(
        None, "The mass. A slot may have a number in place of a column."
    )
    energy: Column | None = setting(None, "The energy, if there is no mass.")
    charge: Column | None = setting(
        None, "The charge. By default it follows from the sign of `pdgId`."
    )
    pdgId: ColumnOrNumbers | None = setting(
        None, "The PDG code, which is −11 for e⁺. `[leptons]` needs it. A slot may have a number."
    )
    status: Column | None = setting(None, "For generator particles, the Les Houches status.")
    mother: Column | None = setting(
        None, "For generator particles, the mother's place, counted from 0."
    )
    btag: Column | None = setting(
        None, "For jets, the tagger's score. Without it every jet counts as tagged."
    )
    require: Identification = setting(
        {},
        "Requirements `{ min = …, max = … }` by column. They take the place of `electron_id`, "
        "`muon_id` and `jet_id`.",
    )

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        """Require whole momenta, and the same number of slots in every field if any has slots."""
        is_polar = self.pt and self.eta and self.phi
        is_cartesian = self.px and self.py and self.pz
        if not (is_polar or is_cartesian):
            raise ValueError("give pt, eta and phi, or px, py and pz")
        columns = self.columns()
        slotted = [column for column in columns.values() if not isinstance(column, str)]
        if not (self.slots or slotted):
            return self
        count = len(self.slots or slotted[0])
        for field, column in columns.items():
            if isinstance(column, str):
                raise ValueError(
                    f"with slots, every column needs a {{}} or a list, and {column} has none"
                )
            if len(column) != count:
                raise ValueError(f"{field} names {len(column)} columns for {count} slots")
        return self

    def with_slots(self, column: ColumnOrNumbers) -> ColumnOrNumbers:
        """Spell out a name in which {} stands for each slot."""
        if isinstance(column, str) and self.slots and "{}" in column:
            return tuple(column.replace("{}", slot) for slot in self.slots)
        return column

    def columns(self) -> dict[str, ColumnOrNumbers]:
        """List the columns by field. A required column is a field under its own name."""
        fields = self.model_dump(exclude={"slots", "require", "unit"}, exclude_none=True)
        fields |= {column: column for column in self.require}
        return {field: self.with_slots(column) for field, column in fields.items()}

    def column_names(self) -> list[str]:
        """List every column, with a momentum first."""
        names: list[str] = []
        for column in self.columns().values():
            names += [name for name in as_slots(column) if isinstance(name, str)]
        return names


class TruthSection(Section):
    """The generator's particles that a table keeps beside its objects: `[truth]` in a column map.

    Each is known by its `pdgId`, so the slots may have any names and any order. A particle is
    absent if its `pt` is NaN, zero or negative, or if its `eta` and `phi` are one number beyond
    ±2π. With `px`, `py` and `pz` it is absent if `px` is NaN or the three are equal. That covers
    fillers such as −999. A file with none of these momenta has no truth, so data and backgrounds
    can share the map.
    """

    unit: Unit | None = setting(None, "The unit of these particles, if it is not the map's.")

    @pydantic.model_validator(mode="after")
    def _identified(self) -> Self:
        """Require the particles' codes, and the mass of a top, which a boost needs."""
        if not self.pdgId:
            raise ValueError("give pdgId: a column or a number for each particle")
        has_top = any(code in (TOP, -TOP) for code in as_slots(self.pdgId))
        if has_top and not (self.mass or self.energy):
            raise ValueError("give mass or energy, since a top quark is not massless")
        return self

    def columns(self) -> dict[str, ColumnOrNumbers]:
        columns = super().columns()
        momentum = columns.get("pt") or columns["px"]
        if isinstance(momentum, str):
            return columns
        for field in self.require:
            if isinstance(columns[field], str):
                columns[field] = (field,) * len(momentum)
        return columns


class MetSection(Config):
    """The columns of the missing momentum: pt and phi, or px and py."""

    pt: str | None = setting(None, "Its size.")
    phi: str | None = setting(None, "Its azimuth, in radians.")
    px: str | None = setting(None, "Its x component.")
    py: str | None = setting(None, "Its y component.")

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.pt and self.phi) and not (self.px and self.py):
            raise ValueError("give pt and phi, or px and py")
        return self


class ColumnMap(Config):
    """The layout of a flat table: its unit, its level, and the columns of its objects."""

    name: str = setting("column map", "What messages call this layout.")
    tree: str | None = setting(None, "The name of the TTree or RNTuple.")
    unit: Unit = setting("GeV", "`GeV` or `MeV`.")
    level: Level = setting("reco", "What the objects are: `reco`, `gen` or `lhe`.")
    sqrt_s: SqrtS | None = setting(None, "The collision energy in GeV.")
    sqrt_s_from_run: dict[int, SqrtS] = setting({}, "The energy by the first run that has it.")
    run: str | None = setting(None, "The run number, which is copied to the friend file.")
    luminosityBlock: str | None = setting(None, "Likewise, the luminosity block.")
    event: str | None = setting(None, "Likewise, the event number.")
    weight: str | None = setting(
        None,
        "The generator's weight; `weights[0]` is one element of a list. A `reco` table with "
        "neither a weight nor truth is data.",
    )
    data_if_equal: tuple[str, str] | None = setting(
        None,
        "The columns of the run and of the sample number, where data and simulation share a "
        "layout. In data they are equal, or the second is 0.",
    )
    is_skim: bool | None = setting(None, "`false` if such files hold every generated event.")
    btag_threshold: float | None = setting(None, "The score above which a jet is tagged.")
    leptons: Section | None = setting(None, "Electrons and muons in one list.")
    electrons: Section | None = setting(None, "The electrons, if they have a list of their own.")
    muons: Section | None = setting(None, "Likewise, the muons.")
    jets: Section | None = setting(None, "The jets.")
    met: MetSection | None = setting(None, "The missing momentum.")
    particles: Section | None = setting(None, "A whole LHE record, in place of the objects.")
    truth: TruthSection | None = setting(None, "The generator's particles, beside the objects.")

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.leptons or self.particles or self.electrons or self.muons):
            raise ValueError("give [leptons], or [electrons] and [muons], or [particles]")
        if self.particles and self.level != "lhe":
            raise ValueError('[particles] needs level = "lhe"')
        if self.particles and self.truth:
            raise ValueError("give [particles] or [truth], not both")
        if self.sqrt_s_from_run and not self.run:
            raise ValueError("sqrt_s_from_run needs run")
        return self

    def column_names(self, *, with_truth: bool = True) -> list[str]:
        """List every column that the map names. A built-in layout is recognised by the first."""
        names: list[str | None] = []
        for section in (self.leptons, self.electrons, self.muons, self.particles, self.jets):
            if section:
                names += section.column_names()
        names += [self.run, self.luminosityBlock, self.event, self.weight]
        if self.met:
            names += [self.met.pt, self.met.phi, self.met.px, self.met.py]
        if self.truth and with_truth:
            names += self.truth.column_names()
        return [name for name in names if name]


def read_column_map(path: str | Path) -> ColumnMap:
    """Read a user's column map, or raise a ConfigError that names the file."""
    return ColumnMap.parse(read_toml(Path(path)), path)


@functools.cache
def built_in_maps() -> tuple[ColumnMap, ...]:
    """Read the layouts that the package knows without a column map."""
    folder = resources.files("coffea_pol.inputs") / "layouts"
    layouts = []
    for file in sorted(folder.iterdir(), key=str):
        values = tomllib.loads(file.read_text("utf-8"))
        layouts.append(ColumnMap.parse(values, file.name))
    return tuple(layouts)


def recognise(has_column: Callable[[str], bool]) -> ColumnMap | None:
    """Find the built-in layout of a table: among those that it could have, the most complete."""

    def is_possible(layout: ColumnMap) -> bool:
        if not has_column(layout.column_names()[0]):
            return False
        return not layout.run or has_column(layout.run)

    def count_present(layout: ColumnMap) -> int:
        return sum(map(has_column, layout.column_names()))

    return max(filter(is_possible, built_in_maps()), key=count_present, default=None)
