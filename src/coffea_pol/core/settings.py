"""The settings that every analysis has."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from coffea_pol.core.config import Config, NotNegative, Option, Text, merged, setting

Level = Literal["reco", "gen", "lhe"]
DEFAULT_SQRT_S = 13000.0
# The model that suits each input.
AUTO = "auto"


def _in_gev(sqrt_s: float) -> float:
    """Accept the energy of any hadron collider, and refuse one in TeV or MeV."""
    if not 200 <= sqrt_s <= 200_000:
        raise ValueError(f"must be in GeV, from 200 to 200000, as in 13600; not {sqrt_s:g}")
    return sqrt_s


SqrtS = Annotated[float, pydantic.AfterValidator(_in_gev)]


class Requirement(Config):
    """A requirement on a field or a column, such as `{ min = 1 }`. Both ends are included."""

    min: float = setting(-math.inf, "The least value that passes.")
    max: float = setting(math.inf, "The largest value that passes.")
    optional: bool = setting(False, "Let every object pass in a file that lacks the field.")

    @pydantic.model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not self.min <= self.max:
            raise ValueError("min and max must be numbers, and min no more than max")
        return self


Identification = dict[str, Requirement]


def identification(particle: str, default: Identification) -> Any:
    """Declare the setting that identifies one kind of object, with an analysis's own default."""
    return setting(default, f"Requirements on the fields of each {particle}, or `{{}}` for none.")


class Settings(Config):
    """What every analysis can be told."""

    model: Annotated[Text, Option()] = setting(
        AUTO, "A shipped model's name, or the path of an ONNX file. `auto` follows the input."
    )
    level: Annotated[Level | None, Option()] = setting(
        None, "The particles that the selection sees. By default `reco`, or the file's only level."
    )
    sqrt_s: Annotated[SqrtS | None, Option()] = setting(
        None, "The collision energy in GeV. By default the file's, or else 13000."
    )
    is_data: bool | None = setting(
        None,
        "`true` gives every event the weight 1 and no generator columns, and `false` requires "
        "generator weights. By default the file shows which it is.",
    )
    column_map: Annotated[Text | None, Option()] = setting(
        None, "A TOML file that describes a flat table."
    )
    electron_collection: str | Literal[False] = setting(
        "Electron", "The electrons' collection in NanoAOD or Delphes, or `false` for none."
    )
    muon_collection: str | Literal[False] = setting(
        "Muon", "The muons' collection in NanoAOD or Delphes, or `false` for none."
    )
    electron_id: Identification = identification("electron", {})
    muon_id: Identification = identification("muon", {})
    dressing_cone: NotNegative = setting(
        0.1, "The ΔR within which photons are added to generator-level leptons."
    )
    mask_branches: tuple[str, ...] = setting((), "Branches that must all be true in an event.")
    weight_branches: tuple[str, ...] = setting(
        (),
        "Corrections that multiply the generator's weight. One that already holds that weight is "
        "refused.",
    )

    @classmethod
    def overridden(cls, base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """Apply changes to unparsed settings. An identification is replaced, and never merged."""
        fields = cls.model_fields
        replaced = [key for key in fields if fields[key].annotation == Identification]
        return merged(base, changes) | {key: changes[key] for key in replaced if key in changes}

    def collections(self) -> tuple[str, ...]:
        """List the NanoAOD collections into which the output's indices point."""
        return tuple(name for name in (self.electron_collection, self.muon_collection) if name)

    def named_weights(self) -> tuple[str, ...]:
        """List the branches of weights that may be asked for."""
        return self.weight_branches


class BTag(Config):
    """A jet is tagged if this field is above the threshold. The two only make sense together."""

    name: Annotated[str, pydantic.AfterValidator(lambda name: name.removeprefix("Jet_"))] = setting(
        ..., "The jets' field that holds the tagger's score."
    )
    threshold: float = setting(..., "The score above which a jet is tagged.")

    def __str__(self) -> str:
        return f"{self.name} > {self.threshold:g}"


def _btag_table(typed: tuple[str, float]) -> dict[str, str | float]:
    name, threshold = typed
    return {"name": name, "threshold": threshold}


_BTAG_OPTION = Option(metavar="NAME THRESHOLD", typed_as=tuple[str, float], convert=_btag_table)


class MetSettings(Settings):
    """What an analysis with MET can be told. The jets decide its kind, and their shifts move it."""

    jet_collection: str = setting("Jet", "The jets' collection in NanoAOD or Delphes.")
    jet_id: Identification = identification("jet", {})
    met_collection: str | None = setting(
        None, "The collection of the missing momentum. By default the one that matches the jets."
    )

    @property
    def stated_tagger(self) -> BTag | Literal[False] | None:
        """The b tagger: False if none is needed, and None for the format's usual one."""
        return False

    def collections(self) -> tuple[str, ...]:
        """List the NanoAOD collections into which the output's indices point."""
        return *super().collections(), self.jet_collection


class JetSettings(MetSettings):
    """What an analysis with b-tagged jets and MET can be told."""

    btag: Annotated[BTag | Literal[False] | None, _BTAG_OPTION] = setting(
        None,
        "The b tagger's `name` and `threshold`, or `false` to take every jet as tagged. By default "
        "the format's: in NanoAOD, btagDeepFlavB above 0.3.",
    )

    @property
    def stated_tagger(self) -> BTag | Literal[False] | None:
        return self.btag
