"""Column maps, which say where a flat table keeps its objects. `docs/inputs.md` has the format."""

import functools
import tomllib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Literal, Self

import pydantic

from coffea_pol.core.config import Config, Identification, Level, SqrtS, read_toml


class Objects(Config):
    """Jagged columns; or, with `slots`, names in which {} stands for each slot."""

    slots: tuple[str, ...] = ()
    pt: str | None = None
    eta: str | None = None
    phi: str | None = None
    px: str | None = None
    py: str | None = None
    pz: str | None = None
    mass: str | None = None
    energy: str | None = None
    charge: str | None = None
    pdgId: str | None = None
    status: str | None = None
    mother: str | None = None
    btag: str | None = None
    require: Identification = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.pt and self.eta and self.phi) and not (self.px and self.py and self.pz):
            raise ValueError("give pt, eta and phi, or px, py and pz")
        if self.slots and (fixed := [c for c in self.columns().values() if "{}" not in c]):
            raise ValueError(f"with slots, every column needs a {{}}, and {fixed[0]} has none")
        return self

    def columns(self) -> dict[str, str]:
        """By field; a required column is a field under its own name."""
        fields = self.model_dump(exclude={"slots", "require"}, exclude_none=True)
        return {**fields, **{column: column for column in self.require}}

    def column_names(self) -> list[str]:
        """With the slots filled in; a momentum comes first."""
        slots = self.slots or ("",)
        return [name.replace("{}", slot) for name in self.columns().values() for slot in slots]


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
    btag_threshold: float | None = None
    leptons: Objects | None = None
    electrons: Objects | None = None
    muons: Objects | None = None
    jets: Objects | None = None
    met: MissingEnergy | None = None
    particles: Objects | None = None

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.leptons or self.particles or (self.electrons and self.muons)):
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
    """The built-in layout of a table with these columns."""
    for layout in built_in_maps():
        if all(has(name) for name in (layout.column_names()[0], layout.run) if name):
            return layout
    return None
