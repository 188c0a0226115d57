"""Shifts of the momenta of leptons, jets and MET, as systematic variations make them."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from coffea_pol.core.arrays import Array
from coffea_pol.core.config import Config
from coffea_pol.physics.particles import Particles

Factor = Annotated[float, pydantic.Field(gt=0.5, lt=2)]


class ShiftedMet(Config):
    """The columns that hold the whole shifted missing momentum."""

    pt: str
    phi: str


class Shift(Config):
    """For each kind of object, a factor on pT, or the field that holds the shifted pT.

    A jet's mass goes with its pT. MET takes up the opposite of what the leptons and jets gain,
    and then its own factor, unless its own columns give it whole.
    """

    electrons: Factor | str | None = None
    muons: Factor | str | None = None
    jets: Factor | str | None = None
    met: Factor | ShiftedMet | None = None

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


def transverse_gain(nominal: Particles, shifted: Particles) -> Array:
    """Sum what the usable particles gain in px and py, as (events, 2)."""
    gain = np.where(nominal.usable, shifted.pt - nominal.pt, 0)
    phi = np.where(nominal.usable, nominal.phi, 0)
    events = nominal.event_of_rows()
    count = len(nominal.offsets) - 1
    components = [np.bincount(events, gain * along(phi), count) for along in (np.cos, np.sin)]
    return np.column_stack(components)
