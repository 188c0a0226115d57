"""Every two of an event's leading jets, and what the rest of the event says of them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.kernels import inner_kernel, kernel
from coffea_pol.physics.kinematics import add, as_vector, delta_r2, mass_of
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, PT, Accepted
from coffea_pol.ttbar.candidates import Candidates

MOST_JETS = 4
MOST_PAIRS = MOST_JETS * (MOST_JETS - 1) // 2
# The context of a pair: features of each of its jets, of the other jets, and of the selection.
_OF_JET = ("tagged", "log_pt", "pt_rank", "nearest_other_jet")
_OF_OTHERS = ("jets", "tags", "log_ht", "log_imbalance", "log_pt_next", "abs_eta_next", "m_l_next")
_OF_SELECTION = ("jet_pt_cut", "all_tagged")
CONTEXT = (
    *(f"{name}_jet_{number}" for number in "12" for name in _OF_JET),
    *(f"other_{name}" for name in _OF_OTHERS),
    *_OF_SELECTION,
)
# The jets outside a pair, in GeV: their summed momentum, and that of the first in rank.
OTHERS = ("sum_px", "sum_py", "next_px", "next_py", "next_pz")
_OTHERS_WIDTH = len(OTHERS)
_WIDTH = len(CONTEXT)
_JET_WIDTH = len(_OF_JET)
# In GeV. It keeps the logarithm of the other jets' summed pT finite.
HT_OFFSET = 20.0
# In GeV. The model `default` learned how often a b jet is lost between these cuts.
PT_CUTS = 20.0, 40.0


@dataclass(frozen=True)
class JetPairs:
    """The pairs of jets that could be the b jets, one to a row.

    Event i owns rows offsets[i]:offsets[i + 1], and has at least one. Its first row has its two
    leading tagged jets. `jets`, (pairs, 2), are rows of the accepted jets, `context` is
    (pairs, CONTEXT), and `others` is (pairs, OTHERS).
    """

    offsets: Array
    jets: Array
    candidates: Candidates
    context: Array
    others: Array
    # False where two jets are taken to be the b jets, so that there is nothing to choose.
    open_choice: bool
    # True where the jets are the b quarks of a hard process, exact or smeared.
    quarks: bool = False

    @classmethod
    def of_two(cls, candidates: Candidates, *, quarks: bool = False) -> Self:
        """Take each event's two jets as its b jets. Nothing is known of any other jets."""
        count = len(candidates)
        context = np.zeros((count, _WIDTH), np.float32)
        for name in ("tagged_jet_1", "tagged_jet_2", "all_tagged"):
            context[:, CONTEXT.index(name)] = 1
        context[:, CONTEXT.index("other_log_ht")] = math.log(HT_OFFSET)
        context[:, CONTEXT.index("jet_pt_cut")] = np.mean(PT_CUTS)
        return cls(
            offsets=np.arange(count + 1),
            jets=np.arange(2 * count).reshape(-1, 2),
            candidates=candidates,
            context=context,
            others=np.zeros((count, _OTHERS_WIDTH), np.float32),
            open_choice=False,
            quarks=quarks,
        )

    @property
    def first(self) -> Array:
        """Return each event's first row."""
        return self.offsets[:-1]

    def spread(self, of_events: Array) -> Array:
        """Repeat each event's value for its rows."""
        return np.repeat(of_events, np.diff(self.offsets), axis=0)

    def of_events(self, keep: Array) -> Self:
        """Return the pairs of the events inside a mask."""
        rows = self.spread(keep)
        return replace(
            self,
            offsets=np.append(0, np.diff(self.offsets)[keep].cumsum()),
            jets=self.jets[rows],
            candidates=self.candidates[rows],
            context=self.context[rows],
            others=self.others[rows],
        )


@inner_kernel
def _write_context(
    jets: Array, ranked: Array, pair: Array, leptons: Array, met: Array, out: Array
) -> None:
    """Write one pair's features `_OF_JET`, for each jet, and `_OF_OTHERS` into `out`.

    `ranked` and `pair` are rows of the table `jets`: the event's clean jets, and the two.
    """
    imbalance_x = met[0] + leptons[0, 0] + leptons[1, 0]
    imbalance_y = met[1] + leptons[0, 1] + leptons[1, 1]
    other_tags = 0.0
    other_ht = 0.0
    next_row = -1
    for row in ranked:
        imbalance_x += jets[row, 0]
        imbalance_y += jets[row, 1]
        if row != pair[0] and row != pair[1]:
            if jets[row, PDG_ID] != 0:
                other_tags += 1
            other_ht += jets[row, PT]
            if next_row < 0:
                next_row = row

    for number in range(2):
        jet = jets[pair[number]]
        harder_jets = 0.0
        nearest2 = 16.0  # ΔR is capped at 4
        for row in ranked:
            if jets[row, PT] > jet[PT]:
                harder_jets += 1
            if row != pair[0] and row != pair[1]:
                distance2 = delta_r2(jet[ETA], jet[PHI], jets[row, ETA], jets[row, PHI])
                nearest2 = min(nearest2, distance2)
        of_jet = out[number * _JET_WIDTH :]
        of_jet[0] = jet[PDG_ID] != 0
        of_jet[1] = math.log(jet[PT])
        of_jet[2] = min(harder_jets, 5)
        of_jet[3] = math.sqrt(nearest2)

    of_others = out[2 * _JET_WIDTH :]
    of_others[0] = min(len(ranked) - 2, 5)
    of_others[1] = min(other_tags, 2)
    of_others[2] = math.log(other_ht + HT_OFFSET)
    of_others[3] = math.log(math.hypot(imbalance_x, imbalance_y) + 10)
    if next_row >= 0:
        jet = jets[next_row]
        mass_with_plus = mass_of(add(as_vector(jet), as_vector(leptons[0])))
        mass_with_minus = mass_of(add(as_vector(jet), as_vector(leptons[1])))
        of_others[4] = math.log(jet[PT] / 15)
        of_others[5] = abs(jet[ETA])
        of_others[6] = min(min(mass_with_plus, mass_with_minus), 220.0)


@inner_kernel
def _write_others(jets: Array, ranked: Array, pair: Array, out: Array) -> None:
    """Write one pair's OTHERS into `out`, which holds zeros. The rest is as in `_write_context`."""
    for row in ranked[::-1]:
        if row != pair[0] and row != pair[1]:
            out[0] += jets[row, 0]
            out[1] += jets[row, 1]
            out[2], out[3], out[4] = jets[row, 0], jets[row, 1], jets[row, 2]


@kernel
def _pairs(
    jets: Array, ranked: Array, starts: Array, leptons: Array, met: Array, most: int
) -> tuple[Array, Array, Array, Array]:
    """List every two of each event's `most` leading jets: the offsets, rows, context and others."""
    offsets = np.zeros(len(met) + 1, np.int64)
    for event in range(len(met)):
        count = min(starts[event + 1] - starts[event], most)
        offsets[event + 1] = offsets[event] + count * (count - 1) // 2
    pairs = np.empty((offsets[-1], 2), np.int64)
    context = np.zeros((offsets[-1], _WIDTH), np.float32)
    others = np.zeros((offsets[-1], _OTHERS_WIDTH), np.float32)
    for event in range(len(met)):
        event_jets = ranked[starts[event] : starts[event + 1]]
        row = offsets[event]
        for second in range(1, min(len(event_jets), most)):
            for first in range(second):
                pairs[row, 0] = event_jets[first]
                pairs[row, 1] = event_jets[second]
                _write_context(
                    jets, event_jets, pairs[row], leptons[event], met[event], context[row]
                )
                _write_others(jets, event_jets, pairs[row], others[row])
                row += 1
    return offsets, pairs, context, others


@kernel
def _ranked(jets: Accepted, clean: Array, events: Array) -> tuple[Array, Array]:
    """Sort the clean jets of these events: the tagged ones by falling pT, and then the others.

    Return their rows, and the offsets at which the events start among them.
    """
    ranked = np.empty(len(clean), np.int64)
    starts = np.zeros(len(events) + 1, np.int64)
    table = jets.rows
    end = 0
    for number, event in enumerate(events):
        for row in range(jets.offsets[event], jets.offsets[event + 1]):
            if not clean[row]:
                continue
            # An insertion sort. A tagged jet has the higher code.
            key = (table[row, PDG_ID], table[row, PT])
            place = end
            while place > starts[number]:
                before = ranked[place - 1]
                if (table[before, PDG_ID], table[before, PT]) >= key:
                    break
                ranked[place] = before
                place -= 1
            ranked[place] = row
            end += 1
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
    quarks: bool = False,
) -> JetPairs:
    """Form every pair among the `most` leading clean jets of each selected event.

    `events` are the indices of those events, and `leptons`, (events, 2, 4), and `met`, (events, 2),
    are theirs. `pt_cut` and `all_tagged` tell the model how the jets were selected, and
    `quarks` that they are the b quarks of a hard process.
    """
    ranked, starts = _ranked(jets, clean, events)
    offsets, rows, context, others = _pairs(jets.rows, ranked, starts, leptons, met, most)
    context[:, CONTEXT.index("jet_pt_cut")] = np.clip(pt_cut, *PT_CUTS)
    context[:, CONTEXT.index("all_tagged")] = all_tagged
    pair_counts = np.diff(offsets)
    candidates = Candidates(
        jets=jets.rows[rows, :4],
        leptons=np.repeat(leptons, pair_counts, axis=0),
        met=np.repeat(met, pair_counts, axis=0),
    )
    return JetPairs(
        offsets=offsets,
        jets=rows,
        candidates=candidates,
        context=context,
        others=others,
        open_choice=most > 2,
        quarks=quarks,
    )
