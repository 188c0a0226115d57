"""The user's leptons with a neutrino or MET, as the functions of `coffea_pol.wz` take them."""

from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.settings import DEFAULT_SQRT_S, Settings
from coffea_pol.inputs.units import require_gev
from coffea_pol.inputs.user_arrays import UserCollection, transverse_vector
from coffea_pol.physics.kinematics import transverse_momenta
from coffea_pol.wz.observables import with_neutrino

_ORDER = "The first lepton is the W's, and then come the Z's ℓ⁺ and ℓ⁻."


class UserLeptons(NamedTuple):
    """The user's leptons of each event.

    Attributes:
        momenta: (events, leptons, 4), with NaN for what is None.
        charge: The W's, or NaN where it is not known.
        has_one_flavour: Marks eee and μμμ. Leptons without a `pdgId` count as of two flavours.
        present: Marks the events that have all their leptons.
    """

    momenta: Array
    charge: Array
    has_one_flavour: Array
    present: Array


class _Neutrinos(UserCollection):
    """The user's neutrinos, which need neither a mass nor an energy."""

    def __contains__(self, field: str) -> bool:
        return field == "mass" or super().__contains__(field)

    def jagged(self, field: str) -> ak.Array:
        return ak.zeros_like(self._first_coordinate) if field == "mass" else super().jagged(field)


def _require_gev(pt: Array, sqrt_s: float, name: str) -> None:
    Settings.parse({"sqrt_s": sqrt_s})
    require_gev(pt, max(sqrt_s, DEFAULT_SQRT_S), name)


def _require_length(leptons: UserLeptons, values: Array, name: str) -> None:
    if len(values) != len(leptons.present):
        lengths = f"{len(leptons.present)} and {len(values)}"
        raise InputError(f"leptons and {name} must be of one length, not {lengths}")


def _refuse(is_faulty: Array, values: Array, name: str) -> None:
    """Refuse the first event in a mask, and show its values."""
    if is_faulty.any():
        raise InputError(
            f"leptons: an event has the {name} {values[is_faulty][0].tolist()}. {_ORDER}"
        )


def charged_leptons(leptons: Any, sqrt_s: float) -> UserLeptons:
    """Read three leptons for each event, and check their order and their unit."""
    collection = UserCollection(ak.Array(leptons), "leptons")
    momenta, present = collection.groups(3)
    _require_gev(transverse_momenta(momenta), sqrt_s, "the leptons")
    if "charge" not in collection and "pdgId" not in collection:
        raise collection.missing("charge or pdgId", "The ratios depend on the W's charge.")
    has_list = np.diff(collection.offsets) > 0
    charges = np.full((len(present), 3), np.nan)
    charges[has_list] = collection.charges().reshape(-1, 3)
    _refuse((charges[:, 1] < 0) | (charges[:, 2] > 0), charges, "charges")
    flavours = np.full_like(charges, np.nan)
    if "pdgId" in collection:
        flavours[has_list] = np.abs(collection["pdgId"].astype(float)).reshape(-1, 3)
    # Not `!=`, which would also refuse a missing code, as that is NaN.
    _refuse(np.abs(flavours[:, 1] - flavours[:, 2]) > 0, flavours, "flavours")
    charge = np.where(charges[:, 0] == 0, np.nan, charges[:, 0])
    # Without the charge an event is bad input, as it is with a momentum that is not finite.
    momenta = np.where(np.isnan(charge)[:, None, None], np.nan, momenta)
    return UserLeptons(momenta, charge, flavours[:, 0] == flavours[:, 1], present)


def with_user_neutrino(leptons: Any, neutrino: Any, sqrt_s: float) -> UserLeptons:
    """Read three leptons and a neutrino for each event, which takes the second place."""
    charged = charged_leptons(leptons, sqrt_s)
    lists = ak.Array(neutrino)
    if lists.ndim == 1:
        lists = lists[:, None]
    momenta, present = _Neutrinos(lists, "neutrino").groups(1)
    _require_length(charged, present, "neutrino")
    _require_gev(transverse_momenta(momenta).clip(min=1), sqrt_s, "the neutrinos")
    four = with_neutrino(charged.momenta, momenta[:, 0])
    return charged._replace(momenta=four, present=charged.present & present)


def missing_momenta(leptons: UserLeptons, met: Any, sqrt_s: float) -> Array:
    """Read px and py of the missing momentum, as (events, 2)."""
    vectors = transverse_vector(ak.Array(met), "met")
    _require_length(leptons, vectors, "met")
    _require_gev(transverse_momenta(vectors).clip(min=1), sqrt_s, "the missing momenta")
    return vectors
