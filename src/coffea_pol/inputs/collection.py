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
from coffea_pol.inputs.branches import Branches, flat_numbers, list_offsets
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import cos_and_sin
from coffea_pol.physics.particles import ELECTRON, MUON, Particles, local_indices, require_at_most

# The fields that a column map's unit applies to.
_FIELDS_WITH_UNIT = ("pt", "px", "py", "pz", "mass", "energy")


@kernel
def _stack_momenta(px: Array, py: Array, pz: Array, energy: Array) -> Array:
    """Stack the components as (rows, 4). np.stack would pass over the result four times."""
    momenta = np.empty((len(px), 4))
    for row in range(len(px)):
        momenta[row, 0] = px[row]
        momenta[row, 1] = py[row]
        momenta[row, 2] = pz[row]
        momenta[row, 3] = energy[row]
    return momenta


class Collection(abc.ABC):
    """A list of objects for each event. `collection[field]` has one row for each object.

    The fields have NanoAOD's names. Momenta may be stored as (pt, eta, phi) or (px, py, pz), with
    a mass or an energy.
    """

    @abc.abstractmethod
    def __contains__(self, field: str) -> bool:
        """Tell whether the objects have a field."""

    @abc.abstractmethod
    def jagged(self, field: str) -> ak.Array:
        """Read a field that is there, as it is stored."""

    @abc.abstractmethod
    def missing(self, field: str, advice: str = "") -> InputError:
        """Make the error for a field that is not there."""

    @abc.abstractmethod
    def describe(self, field: str) -> str:
        """Name a field as the user knows it, for an error's message."""

    def _lists(self, field: str) -> ak.Array:
        """Read a field, and check that it has a list for each event."""
        if field not in self:
            raise self.missing(field)
        lists = self.jagged(field)
        if lists.ndim != 2:
            raise InputError(f"{self.describe(field)} must hold one list for each event")
        return lists

    @functools.cached_property
    def _is_cartesian(self) -> bool:
        """Whether the momenta are read from px, py and pz."""
        return "px" in self and not ("pt" in self and "eta" in self)

    @property
    def _first_coordinate(self) -> ak.Array:
        """The lists of pt or px, whose lengths every other field must have."""
        return self._lists("px" if self._is_cartesian else "pt")

    @functools.cached_property
    def offsets(self) -> Array:
        """Where the events' rows start: event i has the rows offsets[i]:offsets[i + 1]."""
        offsets = list_offsets(self._first_coordinate)
        require_at_most(limits.OBJECTS, offsets, "entries", f"{self.describe('pt')}: ")
        return offsets

    def __getitem__(self, field: str) -> Array:
        values = flat_numbers(self._lists(field), self.describe(field))
        if len(values) != self.offsets[-1]:
            raise InputError(f"{self.describe(field)} has another length than the momenta")
        return values

    def get(self, field: str) -> Array | None:
        """Read a field, or return None if it is not there."""
        if field not in self:
            return None
        return self[field]

    def deferred(self, field: str) -> Callable[[], Array] | None:
        """Return a function that reads a field when it is called, or None if it is not there."""
        if field not in self:
            return None
        return functools.partial(self.__getitem__, field)

    def _doubles(self, field: str) -> Array:
        """Read a field in double precision."""
        return self[field].astype(float, copy=False)

    def _kernel_input(self, field: str) -> Array:
        """Read a field as contiguous floats, so that a kernel is compiled for few types."""
        values = self[field]
        dtype = np.float32 if values.dtype == np.float32 else float
        return np.require(values, dtype, ["C_CONTIGUOUS", "WRITEABLE"])

    def _mass(self, pt: Array, eta: Array) -> Array:
        """Read the masses, or else compute them from the energies."""
        if "mass" in self or "energy" not in self:
            return self._kernel_input("mass")
        energy = self._doubles("energy")
        momentum = pt * np.cosh(eta, dtype=float)
        # Rounding makes E² − p² negative for many leptons.
        return np.sqrt(np.maximum(energy**2 - momentum**2, 0))

    def momenta(self) -> Array:
        """Return px, py, pz and E, as (rows, 4)."""
        with np.errstate(all="ignore"):
            if self._is_cartesian:
                px, py, pz = map(self._doubles, ("px", "py", "pz"))
            else:
                pt, eta, phi = map(self._doubles, ("pt", "eta", "phi"))
                px = pt * np.cos(phi)
                py = pt * np.sin(phi)
                pz = pt * np.sinh(eta)
            if "energy" in self and "mass" not in self:
                return _stack_momenta(px, py, pz, self._doubles("energy"))
            return kin.on_shell(np.stack([px, py, pz], axis=-1), self._doubles("mass"))

    def present(self) -> Array:
        """Mark the rows that hold an object, and not None."""
        return np.ones(self.offsets[-1], bool)

    def _pt_eta_phi(self) -> tuple[Array, Array, Array]:
        """Read pT, η and φ, or else compute them from px, py and pz."""
        if not self._is_cartesian:
            return self._kernel_input("pt"), self._kernel_input("eta"), self._kernel_input("phi")
        momenta = np.stack([self._doubles(field) for field in ("px", "py", "pz")], axis=-1)
        return kin.transverse_momenta(momenta), kin.pseudorapidities(momenta), kin.azimuths(momenta)

    def _indices_in_input(self) -> Array:
        """Return each row's place in its event's list in the file, before any hook changed it."""
        if SOURCE_INDEX in self:
            return np.nan_to_num(self[SOURCE_INDEX]).astype(np.int32)
        return local_indices(self.offsets)

    def particles(self, pdg_id: Array | int) -> Particles:
        """Convert the objects to particles, with one PDG code for all or one for each row.

        A code of NaN, for an unknown charge or flavour, makes its event bad input.
        """
        with np.errstate(all="ignore"):
            pt, eta, phi = self._pt_eta_phi()
            mass = self._mass(pt, eta)
        codes = np.full(len(pt), pdg_id) if np.ndim(pdg_id) == 0 else np.asarray(pdg_id)
        if codes.dtype.kind == "f":
            is_unknown = np.isnan(codes)
            pt = np.where(is_unknown, np.nan, pt)
            codes = np.where(is_unknown, 0, codes)
        return Particles(
            offsets=self.offsets,
            pt=pt,
            eta=eta,
            phi=phi,
            mass=mass,
            pdg_id=np.require(codes, np.int32, ["C_CONTIGUOUS", "WRITEABLE"]),
            index_in_input=self._indices_in_input(),
            usable=self.present(),
        )

    def charges(self) -> Array:
        """Return the sign of each lepton's charge, from `charge` or else from `pdgId`."""
        if "charge" in self or "pdgId" not in self:
            return np.sign(self["charge"].astype(np.float32))
        codes = self["pdgId"]
        if codes.dtype.kind == "u":
            raise self.missing("charge", "Its particle codes have no sign.")
        return -np.sign(codes.astype(np.float32))

    def flavours(self, otherwise: float) -> Array | float:
        """Give each lepton the flavour of its own `pdgId`, and `otherwise` if it has none."""
        if "pdgId" not in self:
            return otherwise
        codes = np.abs(np.nan_to_num(self["pdgId"]).astype(np.int32))
        foreign_codes = codes[~np.isin(codes, (0, ELECTRON, MUON))]
        if foreign_codes.size:
            raise InputError(
                f"{self.describe('pdgId')} holds the code {foreign_codes[0]}, and a lepton here is "
                "an electron (11) or a muon (13). Leave the others out."
            )
        return np.where(codes == 0, otherwise, codes)

    def leptons(self, flavour: Array | float) -> Particles:
        """Convert the objects to leptons, with one flavour for all or one for each row."""
        charges = self.charges()
        return self.particles(np.where(charges == 0, np.nan, -charges * flavour))

    def passing(self, identification: Identification, setting: str) -> Array:
        """Mark the rows that meet every requirement. Errors say that `setting` asks for them."""
        passes = np.ones(self.offsets[-1], bool)
        for field, requirement in identification.items():
            if field in self:
                values = self[field]
                passes &= (values >= requirement.min) & (values <= requirement.max)
            elif not requirement.optional:
                raise self.missing(field, f"The setting {setting} asks for it.")
        return passes


class PrefixedCollection(Collection):
    """Branches that share a prefix, as NanoAOD's `Electron_pt` and `Electron_eta` do."""

    def __init__(self, branches: Branches, prefix: str) -> None:
        self._branches = branches
        self._prefix = prefix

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
    """The columns that a column map names, converted to GeV.

    A field is one jagged column, or a column or a number for each slot. Objects that have neither
    a mass nor an energy count as massless.
    """

    def __init__(
        self,
        branches: Branches,
        columns: Mapping[str, str | tuple[str | float, ...]],
        unit_in_gev: float,
    ) -> None:
        self._branches = branches
        self._columns = columns
        self._unit_in_gev = unit_in_gev

    def __contains__(self, field: str) -> bool:
        return field in self._columns or (field == "mass" and "energy" not in self._columns)

    def jagged(self, field: str) -> ak.Array:
        if field not in self._columns:
            return ak.zeros_like(self._first_coordinate)
        column = self._columns[field]
        if isinstance(column, str):
            return self._branches.member(column)
        return ak.from_numpy(np.column_stack([self._slot(entry) for entry in column]))

    def _slot(self, entry: str | float) -> Array:
        """Read one slot's column, or repeat its number for every event."""
        if isinstance(entry, str):
            return self._branches.per_event(entry)
        return np.full(self._branches.count, entry)

    def __getitem__(self, field: str) -> Array:
        values = super().__getitem__(field)
        if field in _FIELDS_WITH_UNIT:
            return values.astype(float) * self._unit_in_gev
        return values

    def missing(self, field: str, advice: str = "") -> InputError:
        return InputError(f"{self._branches.origin}: the column map has no {field}. {advice}")

    def describe(self, field: str) -> str:
        column = self._columns.get(field, field)
        names = column if isinstance(column, str) else ", ".join(map(str, column))
        return f"{self._branches.origin}: {names}"


def from_polar(pt: Array, phi: Array) -> Array:
    """Convert pT and φ to px and py, as (events, 2)."""
    with np.errstate(invalid="ignore"):
        return pt[:, None] * np.column_stack(cos_and_sin(phi))
