"""The `.ml` files of POWHEG's VV_pol: e⁺, e⁻, μ⁺ and μ⁻ as px py pz E, and named weights."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.event_text import (
    EventText,
    ParsedEvents,
    ParticleRows,
    TextBlock,
    weight_branch,
)

ROOT_TAG = b"MLEvents"
_LEPTON_CODES = np.array([-11, 11, -13, 13], np.int32)
_EVENT_NUMBERS = 16
_UNPOLARISED = b"UU"
# A file without events names no weights. It gets these, so that its branches still give a ratio.
_WEIGHTS_OF_EMPTY_FILE = (_UNPOLARISED, b"LL")
# |p| may differ from E by this many GeV, plus this share of E. That leaves room for rounding, and
# for the mass that a shower gives to a lepton.
_OFF_SHELL_GEV = 0.2
_OFF_SHELL_SHARE = 0.05


def ml_text(path: Path) -> EventText:
    """Open a file for one pass."""
    return EventText(path, ROOT_TAG, end_of_head=b"<%b>" % ROOT_TAG)


def ml_batches(text: EventText) -> Iterator[ParsedEvents]:
    """Yield a file's events in batches. The event weight is the unpolarised one, in pb."""
    weight_ids = list(_WEIGHTS_OF_EMPTY_FILE)
    for block in text.blocks():
        leptons = _leptons(block)
        if block.bodies and not block.events_before:
            weight_ids = block.first_weight_ids()
            if _UNPOLARISED not in weight_ids:
                raise InputError(
                    f"{block.path}: its events have no weight 'UU', so they give no ratios"
                )
        named_weights = {weight_branch(name): block.named_weight(name) for name in weight_ids}
        yield ParsedEvents(
            weights=named_weights[weight_branch(_UNPOLARISED)],
            named_weights=named_weights,
            particles=leptons,
        )


def _leptons(block: TextBlock) -> ParticleRows:
    """Parse the four leptons of each event, and check their number and their components' order."""
    numbers, offsets = block.numbers()
    sizes = np.diff(offsets)
    miscounted = np.flatnonzero(sizes != _EVENT_NUMBERS)
    if miscounted.size:
        raise InputError(
            f"{block.where_event(miscounted[0])} has {sizes[miscounted[0]]} numbers, and four "
            "leptons need 16: px py pz E for each"
        )
    momenta = numbers.reshape(-1, 4)
    energies = momenta[:, 3]
    mismatch = np.abs(np.linalg.norm(momenta[:, :3], axis=1) - energies)
    off_shell = np.flatnonzero(mismatch > _OFF_SHELL_GEV + _OFF_SHELL_SHARE * np.abs(energies))
    if off_shell.size:
        event = off_shell[0] // len(_LEPTON_CODES)
        raise InputError(
            f"{block.where_event(event)} has a lepton whose energy is not its momentum. "
            "The order must be px py pz E."
        )
    fields: dict[str, Array] = {
        "pdgId": np.tile(_LEPTON_CODES, len(sizes)),
        "status": np.ones(len(momenta), np.int32),
        "mass": np.zeros(len(momenta)),
    }
    counts = np.full(len(sizes), len(_LEPTON_CODES))
    return ParticleRows(counts=counts, momenta=momenta, fields=fields)
