"""The `.ml` files of POWHEG's VV_pol: e⁺, e⁻, μ⁺ and μ⁻ as px py pz E, and named weights."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.event_text import (
    Batch,
    Block,
    EventText,
    ParticleRows,
    weight_branch,
)

ROOT_TAG = b"MLEvents"
_LEPTONS = np.array([-11, 11, -13, 13], np.int32)
_UNPOLARISED = b"UU"


def ml_batches(path: Path) -> Iterator[Batch]:
    """The event weight is the unpolarised one, in pb."""
    ids = [_UNPOLARISED, b"LL"]
    for block in EventText(path, ROOT_TAG, b"<%b>" % ROOT_TAG).blocks():
        leptons = _leptons(block)
        if block.bodies and not block.done:
            ids = block.first_weight_ids()
            if _UNPOLARISED not in ids:
                raise InputError(f"{path}: its events have no weight 'UU', so they give no ratios")
        weights = {weight_branch(name): block.named_weight(name) for name in ids}
        yield Batch(weights[weight_branch(_UNPOLARISED)], weights, leptons)


def _leptons(block: Block) -> ParticleRows:
    numbers, starts, ends = block.numbers()
    if (wrong := np.flatnonzero(ends - starts != 16)).size:
        raise InputError(
            f"{block.path}: event {block.done + wrong[0] + 1} has {(ends - starts)[wrong[0]]} "
            "numbers, and four leptons need 16: px py pz E for each"
        )
    momenta = np.delete(numbers, ends).reshape(-1, 4)
    # Room for rounding, and for the mass that a shower gives to a lepton.
    off_shell = np.abs(np.linalg.norm(momenta[:, :3], axis=1) - momenta[:, 3])
    if (wrong := np.flatnonzero(off_shell > 0.2 + 0.05 * np.abs(momenta[:, 3]))).size:
        raise InputError(
            f"{block.path}: event {block.done + wrong[0] // 4 + 1} has a lepton whose energy is "
            "not its momentum. The order must be px py pz E."
        )
    fields: dict[str, Array] = {
        "pdgId": np.tile(_LEPTONS, len(starts)),
        "status": np.ones(len(momenta), np.int32),
        "mass": np.zeros(len(momenta)),
    }
    return ParticleRows(np.full(len(starts), 4), momenta, fields)
