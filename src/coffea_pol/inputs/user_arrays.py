"""The user's own awkward arrays of leptons, jets and MET."""

import math
from collections.abc import Sequence

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.branches import concrete, numbers
from coffea_pol.inputs.collection import Collection, from_polar
from coffea_pol.inputs.units import require_radians
from coffea_pol.physics.particles import Particles

# vector's and coffea's other names for the same coordinates.
_SYNONYMS = {
    "pt": ("rho",),
    "px": ("x",),
    "py": ("y",),
    "pz": ("z",),
    "mass": ("tau", "M", "m"),
    "energy": ("t", "E", "e"),
    "charge": ("Charge",),  # Delphes
}


class UserCollection(Collection):
    """A user's awkward array with a list of records for each event. None is no object."""

    def __init__(self, array: ak.Array, name: str) -> None:
        self._array = array
        self._name = name

    def _spelling(self, field: str) -> str | None:
        """Find the name under which the array has a field, if it has."""
        names = (field, *_SYNONYMS.get(field, ()))
        return next((name for name in names if name in self._array.fields), None)

    def __contains__(self, field: str) -> bool:
        return self._spelling(field) is not None

    def jagged(self, field: str) -> ak.Array:
        return concrete(self._array[self._spelling(field)])

    def missing(self, field: str, advice: str = "") -> InputError:
        fields = ", ".join(self._array.fields) or "none"
        return InputError(
            f"{self._name}: no field {field} (its fields: {fields}). {advice}".strip()
        )

    def describe(self, field: str) -> str:
        return f"{self._name}.{field}"

    def present(self) -> Array:
        """Mark the rows that hold an object. One with only some values missing is bad input."""

        def is_none(field: str) -> Array:
            return ak.to_numpy(ak.is_none(ak.flatten(self._lists(field))))

        if self._is_cartesian:
            return ~(is_none("px") & is_none("py"))
        return ~(is_none("pt") & is_none("phi"))

    def groups(self, size: int) -> tuple[Array, Array]:
        """Return the momenta of events that each have `size` objects, or else are None.

        Returns:
            px, py, pz and E as (events, size, 4), with NaN for what is None; and a mask of the
            events that have all their objects.
        """
        counts = np.diff(self.offsets)
        has_list = ~ak.to_numpy(ak.is_none(self._first_coordinate))
        miscounted = np.flatnonzero(has_list & (counts != size))
        if miscounted.size:
            raise InputError(
                f"{self._name}: each event needs {size}, but event {miscounted[0]} has "
                f"{counts[miscounted[0]]}. Mask such events to None."
            )
        listed_momenta = self.momenta().reshape(-1, size, 4)
        if has_list.all():
            momenta = listed_momenta
        else:
            momenta = np.full((len(has_list), size, 4), np.nan)
            momenta[has_list] = listed_momenta
        listed_events = np.flatnonzero(has_list)
        absent_rows = np.flatnonzero(~self.present())
        is_complete = has_list.copy()
        is_complete[listed_events[absent_rows // size]] = False
        return momenta, is_complete

    def check_charges(self, expected: Sequence[int]) -> None:
        """Refuse leptons whose charges, if they have any, do not come in this order."""
        if "charge" not in self and "pdgId" not in self:
            return
        charges = self.charges().reshape(-1, len(expected))
        misordered = charges[(charges * expected < 0).any(axis=1)]
        if misordered.size:
            raise InputError(
                f"{self._name}: the charges must be in the order {list(expected)}, "
                f"but an event has {misordered[0].tolist()}"
            )

    def check_pairs(self) -> None:
        """Refuse a pair of leptons with two flavours, if the leptons have PDG codes."""
        if "pdgId" not in self:
            return
        flavours = np.abs(self["pdgId"].astype(float)).reshape(-1, 2)
        # Not `!=`, which would also refuse a missing code, as that is NaN.
        mixed = flavours[np.abs(flavours[:, 0] - flavours[:, 1]) > 0]
        if mixed.size:
            raise InputError(
                f"{self._name}: a pair has two flavours, {mixed[0].astype(int).tolist()}"
            )


def mixed_leptons(array: ak.Array, name: str) -> Particles:
    """Read lists of electrons and muons together. A lepton of unknown flavour is bad input."""
    if not array.fields and not ak.count(array):  # nothing but None and [], which have no type
        return Particles.none(len(array))
    if array.ndim != 2:
        raise InputError(
            f"{name} must hold one list of leptons for each event. Join them with "
            "ak.concatenate(..., axis=1), and choose among several with ak.firsts."
        )
    collection = UserCollection(array, name)
    if "pdgId" not in collection:
        raise collection.missing("pdgId", "It tells electrons (11) from muons (13).")
    return collection.leptons(collection.flavours(otherwise=math.nan))


def transverse_vector(array: ak.Array, name: str) -> Array:
    """Return px and py, as (events, 2), of an array with one record for each event, such as MET."""
    if array.ndim != 1:
        raise InputError(f"{name} must hold one vector for each event")
    vector = UserCollection(array, name)

    def read(field: str) -> Array:
        if field not in vector:
            raise vector.missing(field)
        return numbers(vector.jagged(field), vector.describe(field))

    is_polar = "px" not in vector or ("pt" in vector and "phi" in vector)
    if is_polar:
        pt, phi = read("pt"), read("phi")
        require_radians(phi, name)
        return from_polar(pt, phi)
    return np.column_stack([read("px"), read("py")]).astype(float)
