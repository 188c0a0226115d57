"""The settings that every analysis has."""

import math
from typing import Annotated, Literal, Self

import pydantic

from coffea_pol.core.config import Config, NotNegative, Text

Level = Literal["reco", "gen", "lhe"]
DEFAULT_SQRT_S = 13000.0
# The model that suits each input.
AUTO = "auto"
# Wide enough for any hadron collider, narrow enough to catch TeV or MeV.
SqrtS = Annotated[float, pydantic.Field(ge=200, le=200_000)]


class Requirement(Config):
    """An object passes if min ≤ field ≤ max. An optional one lapses where the field is absent."""

    min: float = -math.inf
    max: float = math.inf
    optional: bool = False

    @pydantic.model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not self.min <= self.max:
            raise ValueError("min and max must be numbers, and min no more than max")
        return self


Identification = dict[str, Requirement]


class Settings(Config):
    """What every analysis can be told. `docs/configuration.md` describes each key."""

    model: Text = AUTO
    level: Level | None = None
    sqrt_s: SqrtS | None = None
    is_data: bool | None = None
    column_map: Text | None = None
    electron_collection: str | Literal[False] = "Electron"
    muon_collection: str | Literal[False] = "Muon"
    electron_id: Identification = pydantic.Field(default_factory=dict)
    muon_id: Identification = pydantic.Field(default_factory=dict)
    dressing_cone: NotNegative = 0.1
    mask_branches: tuple[str, ...] = ()
    weight_branches: tuple[str, ...] = ()

    def collections(self) -> tuple[str, ...]:
        """The NanoAOD collections into which the output's indices point."""
        return tuple(name for name in (self.electron_collection, self.muon_collection) if name)

    def named_weights(self) -> tuple[str, ...]:
        """The branches of weights that may be asked for."""
        return self.weight_branches


class BTag(Config):
    """A jet is tagged if this field is above the threshold. The two only make sense together."""

    name: Annotated[str, pydantic.AfterValidator(lambda name: name.removeprefix("Jet_"))]
    threshold: float

    def __str__(self) -> str:
        return f"{self.name} > {self.threshold:g}"


class JetSettings(Settings):
    """For analyses with jets and MET. `btag` False takes every jet as tagged."""

    jet_collection: str = "Jet"
    jet_id: Identification = pydantic.Field(default_factory=dict)
    btag: BTag | Literal[False] | None = None
    met_collection: str | None = None

    def collections(self) -> tuple[str, ...]:
        return *super().collections(), self.jet_collection
