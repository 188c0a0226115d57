"""What a user can say about the normalisation of a sample."""

import re
from typing import Annotated, Any

import pydantic

from coffea_pol.core.config import Config, Option, setting

_PER_FEMTOBARN = {"p": 1e-3, "f": 1.0, "a": 1e3}
_WITH_UNIT = re.compile(r"(.+?)\s*(?:/\s*([pfa])b|([pfa])b\s*(?:\^?-1|⁻¹))")
Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]


def _in_inverse_femtobarns(value: Any) -> Any:
    if isinstance(value, str) and (parts := _WITH_UNIT.fullmatch(value.strip())):
        return float(parts[1]) * _PER_FEMTOBARN[parts[2] or parts[3]]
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
    """What is said of a dataset's size. The sums are of all its files together, before any skim."""

    cross_section: Annotated[Positive | None, Option()] = setting(
        None, "The cross section of a single sample, in pb."
    )
    luminosity: Annotated[Luminosity | None, Option(typed_as=str)] = setting(
        None, "The luminosity to scale simulation to: `138`, in 1/fb; or with a unit, `302/pb`."
    )
    sum_of_weights: Annotated[Positive | None, Option()] = setting(
        None, "A single sample's sum of generator weights before its skim. It overrides the files'."
    )
    sum_genweights: Positive | None = setting(
        None,
        "A fileset's own record of that sum, which must agree with the files' if they have one.",
    )
    generated_events: Annotated[pydantic.PositiveInt | None, Option()] = setting(
        None,
        "For `.ml` files: the events generated for all of them, before cuts. The cross section in "
        "pb is then the sum of weights over this number.",
    )
    is_skim: Annotated[bool | None, Option(flag="--skimmed/--unskimmed")] = setting(
        None, "Whether the files have lost events, or hold every event that was generated."
    )
    shared_sums: Annotated[bool | None, Option(flag="--shared-sums/--separate-sums")] = setting(
        None, "Whether equal sums of weights are one sum that the parts of a sample each repeat."
    )
