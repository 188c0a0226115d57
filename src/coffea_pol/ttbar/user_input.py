"""The user's jets, leptons and MET, as the functions on two-jet candidates take them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
import vector

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.lazy import on_partitions
from coffea_pol.core.settings import DEFAULT_SQRT_S
from coffea_pol.inputs.units import require_gev
from coffea_pol.inputs.user_arrays import UserCollection, transverse_vector
from coffea_pol.physics.kinematics import transverse_momenta
from coffea_pol.ttbar.candidates import Candidates


class UserCandidates(NamedTuple):
    """The user's arrays as candidates, with the lepton collection that they came from.

    `present` is false where the jets or leptons are None; the momenta there are NaN.
    """

    candidates: Candidates
    present: Array
    leptons: UserCollection

    def lepton_ids(self) -> Array:
        """Return the leptons' PDG codes, (events, 2), with 0 where there are no leptons."""
        codes = np.zeros((len(self.present), 2), np.int32)
        has_leptons = np.diff(self.leptons.offsets) > 0
        codes[has_leptons] = np.nan_to_num(self.leptons["pdgId"]).reshape(-1, 2)
        return codes


def _read(jets: Any, leptons: Any, met: Any) -> UserCandidates:
    """Convert the user's eager arrays, checking their lengths, charges and units."""
    lepton_collection = UserCollection(ak.Array(leptons), "leptons")
    jet_momenta, has_jets = UserCollection(ak.Array(jets), "jets").groups(2)
    lepton_momenta, has_leptons = lepton_collection.groups(2)
    lepton_collection.check_charges([1, -1])
    met_vector = transverse_vector(ak.Array(met), "met")
    if not len(has_jets) == len(has_leptons) == len(met_vector):
        lengths = f"{len(has_jets)}, {len(has_leptons)} and {len(met_vector)}"
        raise InputError(f"jets, leptons and met must be of one length, not {lengths}")
    for name, momenta in (("jets", jet_momenta), ("leptons", lepton_momenta)):
        require_gev(transverse_momenta(momenta), DEFAULT_SQRT_S, f"the {name}")
    require_gev(transverse_momenta(met_vector).clip(min=1), DEFAULT_SQRT_S, "the missing momenta")
    candidates = Candidates(jets=jet_momenta, leptons=lepton_momenta, met=met_vector)
    return UserCandidates(
        candidates=candidates, present=has_jets & has_leptons, leptons=lepton_collection
    )


def vectors(p: Array, **more: Array) -> ak.Array:
    """Convert an array to `vector`'s momenta, with any `more` fields.

    The last axis holds px and py, or px, py, pz and E.
    """
    fields = dict(zip(("px", "py", "pz", "E"), np.moveaxis(p, -1, 0), strict=False))
    name = f"Momentum{len(fields)}D"
    return ak.zip(fields | more, with_name=name, behavior=vector.backends.awkward.behavior)


def on_candidates(
    function: Callable[[UserCandidates], ak.Array], jets: Any, leptons: Any, met: Any
) -> Any:
    """Apply a function to the user's candidates, in eager, virtual or dask-awkward arrays."""
    return on_partitions(lambda *parts: function(_read(*parts)), jets, leptons, met)
