"""Shifts of the momenta of leptons, jets and MET, as systematic variations make them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config, setting
from coffea_pol.physics.matching import jets_holding
from coffea_pol.physics.particles import FLAVOURS, Particles

Factor = Annotated[float, pydantic.Field(gt=0.5, lt=2)]
# Takes a kind of object and the name of a field, and gives one value for each row.
FieldReader = Callable[[str, str], Array]


class ShiftedMet(Config):
    """The columns that hold the whole shifted missing momentum."""

    pt: str = setting(..., "The column of its pT.")
    phi: str = setting(..., "The column of its φ.")


class Shift(Config):
    """A systematic shift of the momenta.

    MET takes up the opposite of what the identified leptons and jets gain, apart from jets within
    ΔR = 0.4 of a lepton. Fields and columns that a file stores need NanoAOD's collections, and do
    not work through a column map. Other branches, such as a stored HT, stay as they are.

    A hook is called again on the shifted events, so its cuts, weights and corrections follow. If it
    copies its pT from another field, that is shifted too. If it makes the shifted field itself, the
    objects that it dropped get the median shift. A hook that no shift can reach is refused, as is
    one that draws new random numbers in each call.
    """

    electrons: Factor | str | None = setting(
        None, "A factor on pT, or the field that holds the shifted pT."
    )
    muons: Factor | str | None = setting(None, "The same, for muons.")
    jets: Factor | str | None = setting(None, "The same, for jets. A jet's mass goes with its pT.")
    met: Factor | ShiftedMet | None = setting(
        None, "A further factor on MET, or the columns `pt` and `phi` of the whole shifted MET."
    )

    @pydantic.model_validator(mode="after")
    def _shifts_something(self) -> Self:
        if not self.names:
            raise ValueError("name electrons, muons, jets or met")
        return self

    @pydantic.model_serializer(mode="wrap")
    def _without_unset(self, serialise: Any) -> dict[str, Any]:
        return {name: change for name, change in serialise(self).items() if change is not None}

    @property
    def names(self) -> list[str]:
        """The kinds of object that are shifted."""
        return [name for name, change in self if change is not None]

    @property
    def of_collections(self) -> Mapping[str, float | str]:
        """The changes of the electrons, the muons and the jets."""
        return {name: getattr(self, name) for name in self.names if name != "met"}


class NamedShifts(Config):
    """The setting `shifts` of a run or a processor. A name becomes part of its columns' names."""

    shifts: dict[str, Shift]

    @pydantic.field_validator("shifts")
    @classmethod
    def _plain_names(cls, shifts: dict[str, Shift]) -> dict[str, Shift]:
        for name in shifts:
            if not re.fullmatch(r"\w+", name, re.ASCII):
                raise ValueError(f"a name is letters, digits and _, as JesUp is; not {name!r:.80}")
        return shifts


def shift_leptons(
    shift: Shift, nominal: Sequence[Particles], read_field: FieldReader
) -> list[Particles]:
    """Shift the pT of the electrons and the muons, which come in this order.

    A list may mix the flavours. A factor goes by each lepton's own flavour, and a field by its
    list.
    """
    by_kind = dict(zip(FLAVOURS, nominal, strict=True))
    for name, flavour in FLAVOURS.items():
        change = getattr(shift, name)
        if isinstance(change, str):
            by_kind[name] = by_kind[name]._replace(pt=read_field(name, change))
        elif change is not None:
            for kind, leptons in by_kind.items():
                factors = np.where(np.abs(leptons.pdg_id) == flavour, change, 1.0)
                by_kind[kind] = leptons._replace(pt=leptons.pt * factors)
    return list(by_kind.values())


def shift_jets(shift: Shift, jets: Particles, read_field: FieldReader) -> Particles:
    """Shift the pT of the jets, and their mass in proportion."""
    if shift.jets is None:
        return jets
    factors: Array | float
    if isinstance(shift.jets, str):
        shifted_pt = read_field("jets", shift.jets)
        factors = np.divide(shifted_pt, jets.pt, out=np.ones(len(jets.pt)), where=jets.pt > 0)
    else:
        factors = shift.jets
    return jets._replace(pt=jets.pt * factors, mass=jets.mass * factors)


def shift_met(
    shift: Shift,
    met: Array,
    leptons: Sequence[Particles],
    jets: Particles | None,
    read_field: FieldReader,
) -> Array:
    """Take from MET what the leptons and jets gain, and then apply its own factor.

    `met` is px and py, as (events, 2). All momenta come before the shift, and `jets` may be None
    if they are not shifted.
    """
    for nominal, shifted in zip(leptons, shift_leptons(shift, leptons, read_field), strict=True):
        met = met - _transverse_gain(nominal, shifted)
    if jets is not None:
        # A jet that is a lepton does not have the jets' energy scale.
        for lepton_list in leptons:
            jets = jets.where(~jets_holding(jets, lepton_list))
        met = met - _transverse_gain(jets, shift_jets(shift, jets, read_field))
    return met * (shift.met or 1.0)


def _transverse_gain(nominal: Particles, shifted: Particles) -> Array:
    """Sum what the usable particles gain in px and py, as (events, 2)."""
    gain = np.where(nominal.usable, shifted.pt - nominal.pt, 0)
    phi = np.where(nominal.usable, nominal.phi, 0)
    event_of_rows = nominal.event_of_rows()
    events = len(nominal.offsets) - 1
    px = np.bincount(event_of_rows, gain * np.cos(phi), events)
    py = np.bincount(event_of_rows, gain * np.sin(phi), events)
    return np.column_stack([px, py])
