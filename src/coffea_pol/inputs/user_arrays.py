"""The user's own awkward arrays of leptons, jets and MET."""

from collections.abc import Sequence

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.branches import concrete, numbers
from coffea_pol.inputs.collection import Collection, from_polar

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
    """An awkward array of records. An entry that is None is no object."""

    def __init__(self, array: ak.Array, name: str) -> None:
        self._array, self._name = array, name

    def _spelling(self, field: str) -> str | None:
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
        fields = ("px", "py") if self._cartesian else ("pt", "phi")
        first, second = (ak.to_numpy(ak.is_none(ak.flatten(self._lists(f)))) for f in fields)
        return ~(first & second)

    def groups(self, size: int) -> tuple[Array, Array]:
        """Momenta (events, size, 4), NaN where absent, and which events have all `size` objects."""
        counts = np.diff(self.offsets)
        given = ~ak.to_numpy(ak.is_none(self._anchor))
        if (wrong := np.flatnonzero(given & (counts != size))).size:
            raise InputError(
                f"{self._name}: each event needs {size}, but event {wrong[0]} has "
                f"{counts[wrong[0]]}. Mask such events to None."
            )
        momenta = self.momenta().reshape(-1, size, 4)
        if not given.all():
            momenta, listed = np.full((len(given), size, 4), np.nan), momenta
            momenta[given] = listed
        given[np.flatnonzero(given)[np.flatnonzero(~self.present()) // size]] = False
        return momenta, given

    def check_charges(self, expected: Sequence[int]) -> None:
        """Leptons that carry charges must come in this order."""
        if "charge" in self or "pdgId" in self:
            charges = self.charges().reshape(-1, len(expected))
            if (wrong := charges[(charges * expected < 0).any(axis=1)]).size:
                raise InputError(
                    f"{self._name}: the charges must be in the order {list(expected)}, "
                    f"but an event has {wrong[0].tolist()}"
                )

    def check_pairs(self) -> None:
        """Each two leptons that carry codes must be of one flavour."""
        if "pdgId" in self:
            codes = np.abs(self["pdgId"].astype(float)).reshape(-1, 2)
            if (wrong := codes[np.abs(codes[:, 0] - codes[:, 1]) > 0]).size:
                raise InputError(
                    f"{self._name}: a pair has two flavours, {wrong[0].astype(int).tolist()}"
                )


def transverse_vector(array: ak.Array, name: str) -> Array:
    """(events, 2): px and py of one record for each event, such as MET."""
    if array.ndim != 1:
        raise InputError(f"{name} must hold one vector for each event")
    fields = UserCollection(array, name)
    polar = "px" not in fields or ("pt" in fields and "phi" in fields)
    wanted = ("pt", "phi") if polar else ("px", "py")
    for field in wanted:
        if field not in fields:
            raise fields.missing(field)
    first, second = (numbers(fields.jagged(field), fields.describe(field)) for field in wanted)
    return from_polar(first, second) if polar else np.column_stack([first, second]).astype(float)
