"""Reading and checking configurations, from TOML files or from Python."""

import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from coffea_pol.core.errors import ConfigError, SettingsError
from coffea_pol.core.limits import CONFIGURATION_BYTES
from coffea_pol.storage.text import read_text

_MOST_PROBLEMS = 10
# Among the keys that lead to a problem, pydantic lists each type that a value might have had.
_BRANCH_OF_UNION = re.compile(
    r"(tuple|dict|literal|function-\w+)\[.*\]|constrained-\w+|str|float|bool"
)
NotNegative = Annotated[float, pydantic.Field(ge=0)]
Text = Annotated[str, pydantic.BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]


@dataclass(frozen=True)
class Option:
    """Marks a setting that has an option of its own on the command line.

    Attributes:
        flag: The option's name, if it is not the setting's with dashes.
        metavar: What stands for its value in the help.
        typed_as: The type that the command line reads, if it is not the setting's.
        convert: Turns what was typed into the setting's value.
    """

    flag: str | None = None
    metavar: str | None = None
    typed_as: Any = None
    convert: Callable[[Any], Any] | None = None


def setting(default: Any, description: str, **limits: Any) -> Any:
    """Declare a field, with the one description that serves `--help` and the manual."""
    return pydantic.Field(default=default, description=description, **limits)


def nearest(name: str, known: Iterable[str], most: int = 1, cutoff: float = 0.6) -> list[str]:
    """Find the known names that are most like this one, whatever the letter case."""
    spellings = {choice.casefold(): choice for choice in known}
    matches = difflib.get_close_matches(name[:200].casefold(), spellings, most, cutoff)
    return [spellings[match] for match in matches]


def unknown_key(keys: Iterable[Any], known: Collection[str]) -> str | None:
    """Describe the first key that is not known, with the nearest one that is."""
    for key in keys:
        if key not in known:
            near = nearest(str(key), known)
            hint = f"did you mean {near[0]!r}?" if near else f"known: {', '.join(known)}"
            return f"unknown key {key!r:.80} ({hint})"
    return None


class Config(pydantic.BaseModel):
    """A table of settings. It is immutable, and refuses keys that it does not know."""

    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and (problem := unknown_key(values, cls.model_fields)):
            raise ValueError(problem)
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: object = None) -> Self:
        """Check the values, or raise a ConfigError that starts with their origin."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            problems = "; ".join(map(_describe, error.errors()[:_MOST_PROBLEMS]))
        if origin is None:
            raise SettingsError.of(problems)
        raise ConfigError(f"{origin}: {problems}")


def _describe(problem: Mapping[str, Any]) -> str:
    """Word one of pydantic's errors as `key: cause`."""
    steps = map(str, problem["loc"])
    key = ".".join(step for step in steps if not _BRANCH_OF_UNION.fullmatch(step))
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {cause}" if key else cause


def read_toml(path: Path) -> dict[str, Any]:
    """Read a user's TOML file, or raise a ConfigError that names it."""
    text = read_text(path, CONFIGURATION_BYTES, ConfigError)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not a TOML file ({error})") from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply changes to a table of settings. Tables that both have are merged in turn."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            result[key] = merged(base[key], value)
        else:
            result[key] = value
    return result
