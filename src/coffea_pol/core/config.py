"""Reading and checking settings, and the settings that every analysis has."""

import difflib
import math
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.errors import ConfigError
from coffea_pol.core.limits import CONFIGURATION_BYTES
from coffea_pol.core.text import read_text

Level = Literal["reco", "gen", "lhe"]
DEFAULT_SQRT_S = 13000.0
# The model that suits each input.
AUTO = "auto"
# Wide enough for any hadron collider, narrow enough to catch TeV or MeV.
SqrtS = Annotated[float, pydantic.Field(ge=200, le=200_000)]
NotNegative = Annotated[float, pydantic.Field(ge=0)]
Text = Annotated[str, pydantic.BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]


def nearest(name: str, known: Iterable[str], most: int = 1, cutoff: float = 0.6) -> list[str]:
    """Whatever the letter case."""
    spelling = {choice.casefold(): choice for choice in known}
    return [
        spelling[n]
        for n in difflib.get_close_matches(name[:200].casefold(), spelling, most, cutoff)
    ]


def unknown_key(keys: Iterable[Any], known: Collection[str]) -> str | None:
    for key in keys:
        if key not in known:
            near = nearest(str(key), known)
            hint = f"did you mean {near[0]!r}?" if near else f"known: {', '.join(known)}"
            return f"unknown key {key!r:.80} ({hint})"
    return None


class Config(pydantic.BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if problem := unknown_key(values if isinstance(values, Mapping) else (), cls.model_fields):
            raise ValueError(problem)
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: object = "settings") -> Self:
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            problems = "; ".join(
                ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
                for problem in error.errors()[:10]
            )
            raise ConfigError(f"{origin}: {problems.replace('Value error, ', '')}") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, CONFIGURATION_BYTES, ConfigError)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not a TOML file ({error})") from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` wins, and tables that both have are merged in turn."""
    return {**base} | {
        key: merged(base[key], value)
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        else value
        for key, value in changes.items()
    }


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
