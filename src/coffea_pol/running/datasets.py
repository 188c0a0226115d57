"""A dataset: its files, and what is known of the sample as a whole."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import pydantic

from coffea_pol.core.config import Config
from coffea_pol.storage.addresses import Address

_PER_FEMTOBARN = {"p": 1e-3, "f": 1.0, "a": 1e3}
_WITH_UNIT = re.compile(r"(.+?)\s*(?:/\s*([pfa])b|([pfa])b\s*(?:\^?-1|⁻¹))")
Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]


def _in_inverse_femtobarns(value: Any) -> Any:
    if isinstance(value, str) and (found := _WITH_UNIT.fullmatch(value.strip())):
        return float(found[1]) * _PER_FEMTOBARN[found[2] or found[3]]
    return value


def _not_in_picobarns(value: float) -> float:
    if value > 10_000:
        raise ValueError(f"{value:g} fb⁻¹ is beyond the LHC. For pb⁻¹ write '{value:g}/pb'")
    return value


Luminosity = Annotated[
    Positive,
    pydantic.BeforeValidator(_in_inverse_femtobarns),
    pydantic.AfterValidator(_not_in_picobarns),
]


class Scaling(Config):
    """In pb and fb⁻¹. The sums are of all the files together, before any skim.

    `sum_genweights` is a fileset's own record of Σw, which must agree with the files' own if they
    have one; `sum_of_weights` overrides both. `shared_sums` says that equal sums are one sum,
    which the parts of a file or of a dataset each repeat.
    """

    cross_section: Positive | None = None
    luminosity: Luminosity | None = None
    sum_of_weights: Positive | None = None
    sum_genweights: Positive | None = None
    generated_events: pydantic.PositiveInt | None = None
    is_skim: bool | None = None
    shared_sums: bool | None = None


# What may be said of several datasets at once, and what is a sum over one dataset's files.
OF_ALL_DATASETS = frozenset({"luminosity", "is_skim", "shared_sums"})
STATED_SUMS = ("sum_of_weights", "sum_genweights", "generated_events")


@dataclass(frozen=True)
class InputFile:
    """`entries` and `uuid` are what a preprocessed fileset expects of it."""

    address: Address
    tree: str | None = None
    entries: int | None = None
    uuid: str | None = None


@dataclass(frozen=True)
class Dataset:
    """Files that are named on their own make a dataset with an empty name."""

    name: str
    files: tuple[InputFile, ...]
    scaling: Scaling = field(default_factory=Scaling)
    settings: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # Whether a trial has left out some of its files.
    is_shortened: bool = False


def folder_name(name: str) -> str:
    """A dataset's name, made safe for a folder on disk or in a ROOT file. Distinct ones stay so."""
    safe = re.sub(r"[^\w+.-]+", "_", name, flags=re.ASCII).strip("._-")[:80]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
