"""The leptons that a user has selected and put in order. They are checked, and never cut on."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.errors import InputError
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, PT, Accepted, Particles, accept

_EVERY_LEPTON = (-math.inf, math.inf)


@dataclass(frozen=True, kw_only=True)
class CandidateLayout:
    """How a process reads the user's list of leptons.

    Attributes:
        size: The number of leptons.
        z_pairs: The places of each Z's two leptons.
        order: A sentence that says which lepton is which.
    """

    size: int
    z_pairs: tuple[tuple[int, int], ...]
    order: str


def given_leptons(
    source: Source, given: Particles, layout: CandidateLayout, bad: Array | bool = False
) -> tuple[Accepted, Array, Cutflow]:
    """Return the leptons, their rows as (events, size) with each Z's ℓ⁺ first, and the cutflow.

    An event has no candidate if its list is None or empty, or holds a None. What the user's mask
    rejects is not checked. `bad` marks the events in which something else is not finite.
    """
    if "cuts" in source.settings.model_fields_set:
        source.notes.append("Your candidate is scored as given, so `cuts` was not used.")
    leptons = accept([given], [_EVERY_LEPTON])
    cutflow = source.start_cutflow(leptons.bad | bad)
    _require_size(source, np.diff(given.offsets), cutflow.alive, layout.size)
    # An event with a value that is not finite did pass the user's cuts, and is counted as lost.
    usable_counts = np.bincount(given.event_of_rows()[given.usable], minlength=source.count)
    cutflow.require("your candidate", usable_counts == layout.size)

    events = np.flatnonzero(cutflow.alive)
    given_rows = leptons.offsets[events, None] + np.arange(layout.size)
    codes = leptons.rows[given_rows, PDG_ID].astype(int)
    _require_pairs(source, events, codes, layout)
    _require_distinct(source, events, leptons.rows[given_rows], layout)

    rows = np.zeros((source.count, layout.size), np.int64)
    rows[events] = given_rows
    for first, second in layout.z_pairs:
        starts_with_minus = events[codes[:, first] > 0, None]
        rows[starts_with_minus, [first, second]] = rows[starts_with_minus, [second, first]]
    return leptons, rows, cutflow


def _refusal(source: Source, event: int, problem: str) -> InputError:
    """Make the error for one event of the chunk, which it names by its entry in the file."""
    entry = source.metadata.get("entrystart", 0) + event
    return InputError(f"{source.origin}: the candidate of entry {entry} {problem}")


def _require_size(source: Source, counts: Array, checked: Array, size: int) -> None:
    """Refuse a list that is neither empty nor of this size."""
    miscounted = np.flatnonzero(checked & (counts != 0) & (counts != size))
    if miscounted.size:
        event = miscounted[0]
        raise _refusal(
            source,
            event,
            f"has {counts[event]} leptons, and needs {size}. Give None for an event without one, "
            "as ak.mask does, or reject it with `mask`.",
        )


def _require_pairs(source: Source, events: Array, codes: Array, layout: CandidateLayout) -> None:
    """Refuse a pair that is not a lepton and its own antiparticle."""
    first, second = (codes[:, places] for places in np.transpose(layout.z_pairs))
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
                f"has {fault}: its PDG codes are {codes[faulty[0]].tolist()}. {layout.order} In a "
                "control region, give each lepton the `charge` and `pdgId` that it stands for.",
            )


def _require_distinct(
    source: Source, events: Array, leptons: Array, layout: CandidateLayout
) -> None:
    """Refuse bosons that share a lepton. `leptons` are accepted rows, (events, size, columns)."""
    identity = leptons[..., [PT, ETA, PHI, PDG_ID]]
    is_shared = np.zeros(len(events), bool)
    for one, other in itertools.combinations(range(layout.size), 2):
        is_shared |= (identity[:, one] == identity[:, other]).all(axis=1)
    if is_shared.any():
        raise _refusal(source, events[is_shared][0], "has the same lepton in both bosons.")
