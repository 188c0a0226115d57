"""Every two of an event's leading jets, and what the rest of the event says of them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector, delta_r2, mass_of
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, PT, Accepted
from coffea_pol.ttbar.candidates import Candidates

MOST_JETS = 4
MOST_PAIRS = MOST_JETS * (MOST_JETS - 1) // 2
_OF_JET = ("tagged", "log_pt", "pt_rank", "nearest_other_jet")
_OF_OTHERS = ("jets", "tags", "log_ht", "log_imbalance", "log_pt_next", "abs_eta_next", "m_l_next")
_OF_SELECTION = ("jet_pt_cut", "all_tagged")
CONTEXT = (
    *(f"{name}_jet_{number}" for number in "12" for name in _OF_JET),
    *(f"other_{name}" for name in _OF_OTHERS),
    *_OF_SELECTION,
)
_WIDTH, _JET_WIDTH = len(CONTEXT), len(_OF_JET)
# `default` learned how often a b jet is lost between these cuts.
_PT_CUTS = 20.0, 40.0


@dataclass(frozen=True)
class JetPairs:
    """One row for each pair. Event i owns rows offsets[i]:offsets[i + 1], and has at least one.

    An event's first row has its two leading tagged jets. `jets` are rows of the accepted jets.
    """

    offsets: Array
    jets: Array
    candidates: Candidates
    context: Array
    # False where two jets are taken to be the b jets, so that there is nothing to choose.
    open_choice: bool

    @property
    def first(self) -> Array:
        return self.offsets[:-1]

    def spread(self, of_events: Array) -> Array:
        """Repeat each event's value for its rows."""
        return np.repeat(of_events, np.diff(self.offsets), axis=0)

    def of_events(self, keep: Array) -> Self:
        rows, offsets = self.spread(keep), np.append(0, np.diff(self.offsets)[keep].cumsum())
        return type(self)(
            offsets, self.jets[rows], self.candidates[rows], self.context[rows], self.open_choice
        )


@kernel
def _describe(
    jets: Array, ranked: Array, pair: Array, leptons: Array, met: Array, out: Array
) -> None:
    x, y = met[0] + leptons[0, 0] + leptons[1, 0], met[1] + leptons[0, 1] + leptons[1, 1]
    tags, ht, following = 0.0, 0.0, -1
    for row in ranked:
        x, y = x + jets[row, 0], y + jets[row, 1]
        if row != pair[0] and row != pair[1]:
            tags, ht = tags + (jets[row, PDG_ID] != 0), ht + jets[row, PT]
            following = row if following < 0 else following
    for number in range(2):
        jet, harder, nearest2 = jets[pair[number]], 0.0, 16.0
        for row in ranked:
            harder += jets[row, PT] > jet[PT]
            if row != pair[0] and row != pair[1]:
                distance2 = delta_r2(jet[ETA], jet[PHI], jets[row, ETA], jets[row, PHI])
                nearest2 = min(nearest2, distance2)
        own = out[number * _JET_WIDTH :]
        own[0], own[1] = jet[PDG_ID] != 0, math.log(jet[PT])
        own[2], own[3] = min(harder, 5), math.sqrt(nearest2)
    rest = out[2 * _JET_WIDTH :]
    rest[0], rest[1] = min(len(ranked) - 2, 5), min(tags, 2)
    rest[2], rest[3] = math.log(ht + 20), math.log(math.hypot(x, y) + 10)
    if following >= 0:
        jet = jets[following]
        plus, minus = as_vector(leptons[0]), as_vector(leptons[1])
        least = min(mass_of(add(as_vector(jet), plus)), mass_of(add(as_vector(jet), minus)))
        rest[4], rest[5], rest[6] = math.log(jet[PT] / 15), abs(jet[ETA]), min(least, 220.0)


@kernel
def _pairs(
    jets: Array, ranked: Array, starts: Array, leptons: Array, met: Array, most: int
) -> tuple[Array, Array, Array]:
    offsets = np.zeros(len(met) + 1, np.int64)
    for event in range(len(met)):
        count = min(starts[event + 1] - starts[event], most)
        offsets[event + 1] = offsets[event] + count * (count - 1) // 2
    pairs = np.empty((offsets[-1], 2), np.int64)
    context = np.zeros((offsets[-1], _WIDTH), np.float32)
    for event in range(len(met)):
        own, row = ranked[starts[event] : starts[event + 1]], offsets[event]
        for second in range(1, min(len(own), most)):
            for first in range(second):
                pairs[row, 0], pairs[row, 1] = own[first], own[second]
                _describe(jets, own, pairs[row], leptons[event], met[event], context[row])
                row += 1
    return offsets, pairs, context


@kernel
def _ranked(jets: Accepted, clean: Array, events: Array) -> tuple[Array, Array]:
    """The clean jets of these events: the tagged ones by falling pT, and then the others."""
    ranked, starts = np.empty(len(clean), np.int64), np.zeros(len(events) + 1, np.int64)
    table, end = jets.rows, 0
    for number, event in enumerate(events):
        for row in range(jets.offsets[event], jets.offsets[event + 1]):
            if not clean[row]:
                continue
            place, key = end, (table[row, PDG_ID], table[row, PT])
            while place > starts[number]:
                before = ranked[place - 1]
                if (table[before, PDG_ID], table[before, PT]) >= key:
                    break
                ranked[place], place = before, place - 1
            ranked[place], end = row, end + 1
        starts[number + 1] = end
    return ranked, starts


def jet_pairs(
    jets: Accepted,
    clean: Array,
    events: Array,
    leptons: Array,
    met: Array,
    *,
    most: int,
    pt_cut: float,
    all_tagged: bool,
) -> JetPairs:
    """Among the `most` leading jets of the selected `events`, whose leptons and MET are given."""
    offsets, rows, context = _pairs(jets.rows, *_ranked(jets, clean, events), leptons, met, most)
    context[:, -len(_OF_SELECTION) :] = np.clip(pt_cut, *_PT_CUTS), all_tagged
    shared = (np.repeat(values, np.diff(offsets), axis=0) for values in (leptons, met))
    return JetPairs(offsets, rows, Candidates(jets.rows[rows, :4], *shared), context, most > 2)
