"""The four leptons that a user has selected and paired. They are checked, and never cut on."""

import itertools
import math

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import (
    ELECTRON,
    ETA,
    PDG_ID,
    PHI,
    PT,
    Accepted,
    Particles,
    accept,
)
from coffea_pol.zz.constants import CHANNELS
from coffea_pol.zz.selection import Quadruplets

_EVERY_LEPTON = (-math.inf, math.inf)


def select(source: Source, given: Particles) -> tuple[Accepted, Quadruplets, Cutflow]:
    """Take each event's leptons as they were given: the first two are boson 1.

    An event has no candidate if its list is None or empty, or holds a None. What the user's mask
    rejects is not checked.
    """
    leptons = accept([given], [_EVERY_LEPTON])
    cutflow = source.start_cutflow(leptons.bad)
    _require_four(source, np.diff(given.offsets), cutflow.alive)
    # An event with a value that is not finite did pass the user's cuts, and is counted as lost.
    usable_counts = np.bincount(given.event_of_rows()[given.usable], minlength=source.count)
    cutflow.require("your candidate", usable_counts == 4)

    events = np.flatnonzero(cutflow.alive)
    given_rows = leptons.offsets[events, None] + np.arange(4)
    codes = leptons.rows[given_rows, PDG_ID].astype(int)
    _require_pairs(source, events, codes)
    _require_distinct(source, events, leptons.rows[given_rows])

    # Exchanging the last bit of a place swaps the two leptons of its pair.
    starts_with_minus = np.repeat(codes[:, ::2] > 0, 2, axis=1)
    rows = np.zeros((source.count, 4), np.int64)
    rows[events] = np.take_along_axis(given_rows, np.arange(4) ^ starts_with_minus, axis=1)
    channel = np.full(source.count, -1, np.int8)
    channel[events] = _channels(codes)
    return leptons, Quadruplets(rows=rows, channel=channel), cutflow


def flavour_of_boson_1(leptons: Accepted, candidates: Quadruplets, events: Array) -> Array:
    """Give 11 or 13 for the first pair of each of these events, which `channel` does not tell."""
    return leptons.rows[candidates.rows[events, 1], PDG_ID].astype(np.int8)


def _channels(codes: Array) -> Array:
    """Find the index into CHANNELS from the leptons' PDG codes, (events, 4)."""
    electrons = (np.abs(codes) == ELECTRON).sum(axis=1)
    by_electrons = {2: "2e2mu", 4: "4e", 0: "4mu"}
    conditions = [electrons == count for count in by_electrons]
    return np.select(conditions, [CHANNELS.index(name) for name in by_electrons.values()])


def _refusal(source: Source, event: int, problem: str) -> InputError:
    """Make the error for one event of the chunk, which it names by its entry in the file."""
    entry = source.metadata.get("entrystart", 0) + event
    return InputError(f"{source.origin}: the candidate of entry {entry} {problem}")


def _require_four(source: Source, counts: Array, checked: Array) -> None:
    """Refuse a list that is neither empty nor of four."""
    miscounted = np.flatnonzero(checked & (counts != 0) & (counts != 4))
    if miscounted.size:
        event = miscounted[0]
        raise _refusal(
            source,
            event,
            f"has {counts[event]} leptons, and needs 4. Give None for an event without one, as "
            "ak.mask does, or reject it with `mask`.",
        )


def _require_pairs(source: Source, events: Array, codes: Array) -> None:
    """Refuse a pair that is not a lepton and its own antiparticle."""
    first = codes[:, ::2]
    second = codes[:, 1::2]
    faults = {
        "a pair of two flavours": np.abs(first) != np.abs(second),
        "a pair of equal charges": first == second,
    }
    for fault, has_fault in faults.items():
        faulty = np.flatnonzero(has_fault.any(axis=1))
        if faulty.size:
            raise _refusal(
                source,
                events[faulty[0]],
                f"has {fault}: its PDG codes are {codes[faulty[0]].tolist()}. The first two "
                "leptons are Z₁, and the last two Z₂. In a control region, give each lepton the "
                "`charge` and `pdgId` that it stands for.",
            )


def _require_distinct(source: Source, events: Array, leptons: Array) -> None:
    """Refuse pairs that share a lepton. `leptons` are accepted rows, as (events, 4, columns)."""
    identity = leptons[..., [PT, ETA, PHI, PDG_ID]]
    is_shared = np.zeros(len(events), bool)
    for of_boson_1, of_boson_2 in itertools.product((0, 1), (2, 3)):
        is_shared |= (identity[:, of_boson_1] == identity[:, of_boson_2]).all(axis=1)
    if is_shared.any():
        raise _refusal(source, events[is_shared][0], "has the same lepton in both pairs.")
