"""A jagged collection's fields as flat arrays."""

import abc
import functools
from collections.abc import Callable, Mapping

import awkward as ak
import numpy as np

from coffea_pol.core import limits
from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.objects import SOURCE_INDEX
from coffea_pol.core.settings import Identification
from coffea_pol.inputs.branches import Branches, numbers
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.particles import ELECTRON, MUON, Particles, local_indices, require_at_most

_IN_GEV = ("pt", "px", "py", "pz", "mass", "energy")


@kernel
def _side_by_side(px: Array, py: Array, pz: Array, energy: Array) -> Array:
    """np.stack would pass over the result four times."""
    out = np.empty((len(px), 4))
    for i in range(len(px)):
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = px[i], py[i], pz[i], energy[i]
    return out


class Collection(abc.ABC):
    """Fields have NanoAOD's names. Momenta may be (pt, eta, phi) or (px, py, pz)."""

    @abc.abstractmethod
    def __contains__(self, field: str) -> bool: ...

    @abc.abstractmethod
    def jagged(self, field: str) -> ak.Array: ...

    @abc.abstractmethod
    def missing(self, field: str, advice: str = "") -> InputError: ...

    @abc.abstractmethod
    def describe(self, field: str) -> str: ...

    def _lists(self, field: str) -> ak.Array:
        if field not in self:
            raise self.missing(field)
        lists = self.jagged(field)
        if lists.ndim != 2:
            raise InputError(f"{self.describe(field)} must hold one list for each event")
        return lists

    @functools.cached_property
    def _cartesian(self) -> bool:
        return "px" in self and not ("pt" in self and "eta" in self)

    @property
    def _anchor(self) -> ak.Array:
        return self._lists("px" if self._cartesian else "pt")

    @functools.cached_property
    def offsets(self) -> Array:
        counts = ak.fill_none(ak.num(self._anchor), 0)
        offsets = np.concatenate([[0], np.cumsum(ak.to_numpy(counts))])
        require_at_most(limits.OBJECTS, offsets, "entries", f"{self.describe('pt')}: ")
        return offsets

    def __getitem__(self, field: str) -> Array:
        values = numbers(ak.flatten(self._lists(field)), self.describe(field))
        if len(values) != self.offsets[-1]:
            raise InputError(f"{self.describe(field)} has another length than the momenta")
        return values

    def get(self, field: str) -> Array | None:
        return self[field] if field in self else None  # noqa: SIM401 (this is `get`)

    def deferred(self, field: str) -> Callable[[], Array] | None:
        """Reads the field only if called; None if there is no such field."""
        return functools.partial(self.__getitem__, field) if field in self else None

    def _floats(self, *fields: str) -> list[Array]:
        return [self[field].astype(float, copy=False) for field in fields]

    def _as_stored(self, field: str) -> Array:
        """Floats, laid out in one way, so that a kernel is compiled for few types."""
        values = self[field]
        return np.require(values, np.float32 if values.dtype == np.float32 else float, ["C", "W"])

    def _mass(self, pt: Array, eta: Array) -> Array:
        if "mass" in self or "energy" not in self:
            return self._as_stored("mass")
        (energy,) = self._floats("energy")
        # Rounding makes E² − p² negative for many leptons.
        return np.sqrt(np.maximum(energy**2 - (pt * np.cosh(eta, dtype=float)) ** 2, 0))

    def momenta(self) -> Array:
        """(rows, 4)."""
        with np.errstate(all="ignore"):
            if self._cartesian:
                momentum = self._floats("px", "py", "pz")
            else:
                pt, eta, phi = self._floats("pt", "eta", "phi")
                momentum = [pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)]
            if "energy" in self and "mass" not in self:
                return _side_by_side(*momentum, *self._floats("energy"))
            return kin.on_shell(np.stack(momentum, axis=-1), *self._floats("mass"))

    def present(self) -> Array:
        return np.ones(self.offsets[-1], bool)

    def particles(self, pdg_id: Array | int) -> Particles:
        with np.errstate(all="ignore"):
            if self._cartesian:
                p = np.stack(self._floats("px", "py", "pz"), axis=-1)
                pt, eta, phi = kin.transverse_momenta(p), kin.pseudorapidities(p), kin.azimuths(p)
            else:
                pt, eta, phi = map(self._as_stored, ("pt", "eta", "phi"))
            mass = self._mass(pt, eta)
        codes = np.broadcast_to(pdg_id, len(pt))
        if codes.dtype.kind == "f":
            unknown = np.isnan(codes)  # no charge or flavour: the event is bad input
            pt, codes = np.where(unknown, np.nan, pt), np.where(unknown, 0, codes)
        index = (
            np.nan_to_num(self[SOURCE_INDEX]).astype(np.int32)
            if SOURCE_INDEX in self
            else local_indices(self.offsets)
        )
        return Particles(
            self.offsets, pt, eta, phi, mass, codes.astype(np.int32), index, self.present()
        )

    def charges(self) -> Array:
        """Of leptons."""
        if "charge" in self or "pdgId" not in self:
            return np.sign(self["charge"].astype(np.float32))
        codes = self["pdgId"]
        if codes.dtype.kind == "u":
            raise self.missing("charge", "Its particle codes have no sign.")
        return -np.sign(codes.astype(np.float32))

    def flavours(self, otherwise: int) -> Array | int:
        """Give each lepton the flavour of its own `pdgId`, and `otherwise` if it has none."""
        if "pdgId" not in self:
            return otherwise
        codes = np.abs(np.nan_to_num(self["pdgId"]).astype(np.int32))
        if (foreign := codes[~np.isin(codes, (0, ELECTRON, MUON))]).size:
            raise InputError(
                f"{self.describe('pdgId')} holds the code {foreign[0]}, and a lepton here is an "
                "electron (11) or a muon (13). Leave the others out."
            )
        return np.where(codes == 0, otherwise, codes)

    def leptons(self, flavour: Array | int) -> Particles:
        charges = self.charges()
        return self.particles(np.where(charges == 0, np.nan, -charges * flavour))

    def passing(self, identification: Identification, setting: str) -> Array:
        passes = np.ones(self.offsets[-1], bool)
        for field, requirement in identification.items():
            if field in self:
                values = self[field]
                passes &= (values >= requirement.min) & (values <= requirement.max)
            elif not requirement.optional:
                raise self.missing(field, f"The setting {setting} asks for it.")
        return passes


class PrefixedCollection(Collection):
    """NanoAOD's `Electron_pt`, `Electron_eta` and so on."""

    def __init__(self, branches: Branches, prefix: str) -> None:
        self._branches, self._prefix = branches, prefix

    def branch(self, field: str) -> str:
        """Name the branch that holds a field."""
        return f"{self._prefix}_{field}"

    def __contains__(self, field: str) -> bool:
        return field != SOURCE_INDEX and self.branch(field) in self._branches

    def jagged(self, field: str) -> ak.Array:
        return self._branches[self.branch(field)]

    def missing(self, field: str, advice: str = "") -> InputError:
        return self._branches.missing(self.branch(field), advice)

    def describe(self, field: str) -> str:
        return f"{self._branches.origin}: {self.branch(field)}"

    def is_absent(self) -> bool:
        """Tell whether the file has none of the collection's momenta."""
        return not any(field in self for field in ("pt", "eta", "phi", "px"))


class MappedCollection(Collection):
    """Columns named by a column map. A field is one jagged column, or a column for each slot."""

    def __init__(
        self, branches: Branches, columns: Mapping[str, str | tuple[str, ...]], gev: float
    ) -> None:
        self._branches, self._columns, self._gev = branches, columns, gev

    def __contains__(self, field: str) -> bool:
        return field in self._columns or (field == "mass" and "energy" not in self._columns)

    def jagged(self, field: str) -> ak.Array:
        if field not in self._columns:
            return ak.zeros_like(self._anchor)
        column = self._columns[field]
        if isinstance(column, str):
            return self._branches.member(column)
        return ak.from_numpy(np.column_stack([self._branches.per_event(name) for name in column]))

    def __getitem__(self, field: str) -> Array:
        values = super().__getitem__(field)
        return values.astype(float) * self._gev if field in _IN_GEV else values

    def missing(self, field: str, advice: str = "") -> InputError:
        return InputError(f"{self._branches.origin}: the column map has no {field}. {advice}")

    def describe(self, field: str) -> str:
        column = self._columns.get(field, field)
        names = column if isinstance(column, str) else ", ".join(column)
        return f"{self._branches.origin}: {names}"


def from_polar(pt: Array, phi: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return pt[:, None] * np.column_stack([np.cos(phi, dtype=float), np.sin(phi, dtype=float)])
