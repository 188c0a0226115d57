"""The jets and leptons that `TTPair` points to, and the tops of `TTSystem`, as coffea's vectors."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import candidate

from coffea_pol.core.errors import InputError
from coffea_pol.core.objects import Objects, with_objects
from coffea_pol.inputs.branches import concrete
from coffea_pol.physics.particles import MUON
from coffea_pol.ttbar.columns import SIDES, delta_r
from coffea_pol.ttbar.constants import M_TOP

_NANOAOD_NAMES = {"electrons": "Electron", "muons": "Muon", "jets": "Jet"}
# No change of an energy scale turns an object, and a recovered photon does so by less than this.
_SAME_DELTA_R = 0.1


def chosen_objects(events: Any, own: Mapping[str, Any], name: str | None) -> Any:
    """Gather each event's objects, lazily if the events are dask-awkward's.

    `own` has the user's `electrons`, `muons`, `leptons` and `jets`, as far as there are any.
    """
    suffix = "" if name is None else f"_{name}"
    if f"TTPair{suffix}" not in events.fields:
        raise InputError(f"the events have no TTPair{suffix}. Attach it first.")
    arrays = dict(own)
    if "leptons" in arrays:
        arrays["electrons"] = arrays["muons"] = arrays.pop("leptons")
    for kind, stored in _NANOAOD_NAMES.items():
        if kind not in arrays and stored in events.fields:
            arrays[kind] = events[stored]
    if "jets" not in arrays or not {"electrons", "muons"} & set(arrays):
        raise InputError("the events have no Jet, or no Electron and Muon. Pass your own.")
    if f"TTSystem{suffix}" in events.fields:
        arrays["system"] = events[f"TTSystem{suffix}"]
    return with_objects(_gathered, events[f"TTPair{suffix}"], arrays)


def _gathered(pair: ak.Array, arrays: Objects) -> ak.Array:
    """Make a chunk's records of objects."""
    members: dict[str, ak.Array] = {}
    for side in SIDES:
        jet = _at(arrays["jets"], pair[f"jet_{side}"], "jets")
        lepton = _lepton(arrays, pair[f"lepton_{side}"], pair[f"lepton_{side}_pdgId"])
        if f"delta_r_bl_{side}" in pair.fields:  # 0.3.0 did not store it
            _require_same_objects(jet, lepton, pair[f"delta_r_bl_{side}"])
        members |= {f"jet_{side}": jet, f"lepton_{side}": lepton}
    if "system" in arrays:
        members["top"] = _top(arrays["system"], "top", 2 / 3)
        members["antitop"] = _top(arrays["system"], "antitop", -2 / 3)
    behavior = {**candidate.behavior, **(arrays["jets"].behavior or {})}
    return ak.zip(members, depth_limit=1, behavior=behavior)


def _other_objects(what: str) -> InputError:
    return InputError(
        f"TTPair does not point into these {what}. Pass the jets and leptons with which it was "
        "made; at the levels gen and lhe those are the generator's."
    )


def _at(lists: ak.Array, index: ak.Array, what: str) -> ak.Array:
    """Take one object from each event's list, or None where the index is None."""
    if ak.any(concrete(index) >= concrete(ak.num(lists))):
        raise _other_objects(what)
    return ak.firsts(lists[ak.singletons(index)])


def _candidates(fields: Mapping[str, ak.Array], exists: ak.Array) -> ak.Array:
    """Make coffea's vectors with a charge, which its jets need in a sum, and None elsewhere."""
    filled = {name: ak.fill_none(values, 0) for name, values in fields.items()}
    vectors = ak.zip(filled, with_name="PtEtaPhiMCandidate", behavior=candidate.behavior)
    return ak.mask(vectors, exists)


def _lepton(arrays: Objects, index: ak.Array, code: ak.Array) -> ak.Array:
    """Take each event's lepton from the electrons or the muons, as its PDG code says."""
    is_muon = ak.fill_none(abs(code) == MUON, False)
    # A skim may lack one flavour, and then no event points to it.
    electrons = arrays["electrons" if "electrons" in arrays else "muons"]
    muons = arrays["muons" if "muons" in arrays else "electrons"]
    electron = _at(electrons, ak.mask(index, ~is_muon), "leptons")
    muon = _at(muons, ak.mask(index, is_muon), "leptons")
    fields = {
        name: ak.where(is_muon, getattr(muon, name), getattr(electron, name))
        for name in ("pt", "eta", "phi", "mass")
    }
    return _candidates(fields | {"charge": -np.sign(code), "pdgId": code}, ~ak.is_none(index))


def _top(system: ak.Array, name: str, charge: float) -> ak.Array:
    """Make the top or the antitop, on its mass shell."""
    fields = {part: system[f"{name}_{part}"] for part in ("pt", "eta", "phi")}
    fields["mass"] = ak.full_like(fields["pt"], M_TOP)
    fields["charge"] = ak.full_like(fields["pt"], charge)
    return _candidates(fields, ~ak.is_none(fields["pt"]))


def _require_same_objects(jet: ak.Array, lepton: ak.Array, stored: ak.Array) -> None:
    """Refuse lists other than those that were paired, in which the indices mean other objects."""
    differences = (concrete(jet.eta - lepton.eta), concrete(jet.phi - lepton.phi))
    if ak.any(abs(delta_r(*differences) - concrete(stored)) > _SAME_DELTA_R):
        raise _other_objects("jets and leptons")
