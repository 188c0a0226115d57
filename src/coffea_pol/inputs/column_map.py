"""Column maps, which say where a flat table keeps its objects. `docs/inputs.md` has the format."""

import functools
import tomllib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Literal, Self

import pydantic

from coffea_pol.core.config import Config, read_toml
from coffea_pol.core.settings import Identification, Level, SqrtS

# One name, or a name for each slot.
Column = str | tuple[str, ...]


class Objects(Config):
    """Jagged columns; or a column for each slot, as a list or as a name with {} for the slot."""

    slots: tuple[str, ...] = ()
    pt: Column | None = None
    eta: Column | None = None
    phi: Column | None = None
    px: Column | None = None
    py: Column | None = None
    pz: Column | None = None
    mass: Column | None = None
    energy: Column | None = None
    charge: Column | None = None
    pdgId: Column | None = None
    status: Column | None = None
    mother: Column | None = None
    btag: Column | None = None
    require: Identification = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.pt and self.eta and self.phi) and not (self.px and self.py and self.pz):
            raise ValueError("give pt, eta and phi, or px, py and pz")
        columns = self.columns()
        slotted = {field: c for field, c in columns.items() if not isinstance(c, str)}
        if self.slots or slotted:
            count = len(self.slots or next(iter(slotted.values())))
            for field, column in columns.items():
                if field not in slotted:
                    raise ValueError(
                        f"with slots, every column needs a {{}} or a list, and {column} has none"
                    )
                if len(column) != count:
                    raise ValueError(f"{field} names {len(column)} columns for {count} slots")
        return self

    def with_slots(self, column: Column) -> Column:
        """Spell out a name in which {} stands for each slot."""
        if isinstance(column, str) and self.slots and "{}" in column:
            return tuple(column.replace("{}", slot) for slot in self.slots)
        return column

    def columns(self) -> dict[str, Column]:
        """List the columns by field. A required column is a field under its own name."""
        fields = self.model_dump(exclude={"slots", "require"}, exclude_none=True)
        fields |= {column: column for column in self.require}
        return {field: self.with_slots(column) for field, column in fields.items()}

    def column_names(self) -> list[str]:
        """List every column, with a momentum first."""
        names: list[str] = []
        for column in self.columns().values():
            names += [column] if isinstance(column, str) else column
        return names


class MissingEnergy(Config):
    pt: str | None = None
    phi: str | None = None
    px: str | None = None
    py: str | None = None

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.pt and self.phi) and not (self.px and self.py):
            raise ValueError("give pt and phi, or px and py")
        return self


class ColumnMap(Config):
    name: str = "column map"
    tree: str | None = None
    unit: Literal["GeV", "MeV"] = "GeV"
    level: Level = "reco"
    sqrt_s: SqrtS | None = None
    sqrt_s_from_run: dict[int, SqrtS] = pydantic.Field(default_factory=dict)
    run: str | None = None
    luminosityBlock: str | None = None
    event: str | None = None
    weight: str | None = None
    data_if_equal: tuple[str, str] | None = None
    is_skim: bool | None = None
    btag_threshold: float | None = None
    leptons: Objects | None = None
    electrons: Objects | None = None
    muons: Objects | None = None
    jets: Objects | None = None
    met: MissingEnergy | None = None
    particles: Objects | None = None

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.leptons or self.particles or self.electrons or self.muons):
            raise ValueError("give [leptons], or [electrons] and [muons], or [particles]")
        if self.particles and self.level != "lhe":
            raise ValueError('[particles] needs level = "lhe"')
        if self.sqrt_s_from_run and not self.run:
            raise ValueError("sqrt_s_from_run needs run")
        return self

    def column_names(self) -> list[str]:
        """Every column that the map names. A built-in layout is recognised by the first."""
        sections = self.leptons, self.electrons, self.muons, self.particles, self.jets
        met = self.met.model_dump().values() if self.met else ()
        single = self.run, self.luminosityBlock, self.event, self.weight, *met
        jagged = [name for section in sections if section for name in section.column_names()]
        return [*jagged, *filter(None, single)]


def read_column_map(path: str | Path) -> ColumnMap:
    return ColumnMap.parse(read_toml(Path(path)), path)


@functools.cache
def built_in_maps() -> tuple[ColumnMap, ...]:
    files = sorted((resources.files("coffea_pol.inputs") / "layouts").iterdir(), key=str)
    return tuple(ColumnMap.parse(tomllib.loads(f.read_text("utf-8")), f.name) for f in files)


def recognise(has: Callable[[str], bool]) -> ColumnMap | None:
    """Find the built-in layout of a table: among those that could be, the most complete."""

    def could_be(layout: ColumnMap) -> bool:
        return all(has(name) for name in (layout.column_names()[0], layout.run) if name)

    def columns_present(layout: ColumnMap) -> int:
        return sum(map(has, layout.column_names()))

    return max(filter(could_be, built_in_maps()), key=columns_present, default=None)
