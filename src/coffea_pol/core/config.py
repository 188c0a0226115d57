"""Reading and checking configurations, from TOML files or from Python."""

import difflib
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from coffea_pol.core.errors import ConfigError
from coffea_pol.core.limits import CONFIGURATION_BYTES
from coffea_pol.storage.text import read_text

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
