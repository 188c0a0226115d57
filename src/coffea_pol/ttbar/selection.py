"""The dilepton selection: two leptons, MET, and tagged jets."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.inputs.source import Source
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, as_vector, delta_r2, mass_of
from coffea_pol.physics.particles import ETA, PDG_ID, PHI, PT, Accepted, accept
from coffea_pol.ttbar.candidates import smear_candidates
from coffea_pol.ttbar.jet_pairs import CONTEXT, MOST_JETS, PT_CUTS, JetPairs, jet_pairs
from coffea_pol.ttbar.settings import TTbarCuts, TTbarSettings

# In GeV: the centre of the Z veto.
_M_Z = 91.1876


class SelectedObjects(NamedTuple):
    """Each event's two leptons and clean jets.

    Attributes:
        leptons: (events, 2), the rows of ℓ⁺ and ℓ⁻ among the accepted leptons, or −1.
        clean: A mask of the accepted jets that are clear of both leptons.
        clean_count: Each event's number of clean jets.
        tag_count: Each event's number of clean jets that are tagged.
        m_ll: The dilepton mass, in GeV.
        same_flavour: Whether the leptons are ee or μμ.
    """

    leptons: Array
    clean: Array
    clean_count: Array
    tag_count: Array
    m_ll: Array
    same_flavour: Array


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A chunk's objects inside the acceptance, and the events that pass the cuts.

    Attributes:
        rows: The events that pass, and so reach the model.
        lepton_pairs: The rows of their ℓ⁺ and ℓ⁻, as (events, 2, columns).
        of_quarks: Whether the jets are the b quarks of a hard process, as at the level `lhe`.
        can_choose: Whether there is a choice of jets. There is none among those quarks, nor with
            smearing, which is defined for two jets.
        jet_pt_cut: The cut that the jets passed, in GeV: one number, or one for each of the `rows`.
    """

    leptons: Accepted
    jets: Accepted
    met: Array
    chosen: SelectedObjects
    rows: Array
    lepton_pairs: Array
    of_quarks: bool
    can_choose: bool
    jet_pt_cut: Array | float

    @classmethod
    def of(
        cls,
        source: Source,
        settings: TTbarSettings,
        leptons: Accepted,
        jets: Accepted,
        met: Array,
        chosen: SelectedObjects,
        cutflow: Cutflow,
        jet_pt_cut: Array | float,
    ) -> Self:
        """Make the selection of the events that are alive in a cutflow."""
        rows = np.flatnonzero(cutflow.alive)
        return cls(
            leptons=leptons,
            jets=jets,
            met=met,
            chosen=chosen,
            rows=rows,
            lepton_pairs=leptons.rows[chosen.leptons[rows]],
            of_quarks=source.level == "lhe",
            can_choose=source.level != "lhe" and not settings.smear,
            jet_pt_cut=jet_pt_cut,
        )

    def pairs(self, settings: TTbarSettings, *, choosing: bool) -> JetPairs:
        """List each passing event's pairs of jets: all of them, or only the leading two."""
        pairs = jet_pairs(
            self.jets,
            self.chosen.clean,
            self.rows,
            self.lepton_pairs[..., :4].copy(),
            self.met[self.rows],
            most=MOST_JETS if choosing else 2,
            pt_cut=np.max(self.jet_pt_cut, initial=0),
            all_tagged=settings.btag is False,
            quarks=self.of_quarks,
        )
        if isinstance(self.jet_pt_cut, np.ndarray):
            pt_cuts = pairs.spread(self.jet_pt_cut.clip(*PT_CUTS))
            pairs.context[:, CONTEXT.index("jet_pt_cut")] = pt_cuts
        if not settings.smear:
            return pairs
        lepton_ids = self.lepton_pairs[..., PDG_ID]
        smeared = smear_candidates(pairs.candidates, lepton_ids, settings.smear_seed)
        return replace(pairs, candidates=smeared)


@kernel
def hardest_leptons(leptons: Accepted) -> Array:
    """Find the rows of each event's ℓ⁺ and ℓ⁻, as (events, 2), or −1 if it has fewer than two.

    They are the hardest of each charge. If all have one charge, the second hardest stands in for
    the missing one.
    """
    table = leptons.rows
    pairs = np.full((len(leptons.offsets) - 1, 2), -1)
    for event in range(len(pairs)):
        first, last = leptons.offsets[event], leptons.offsets[event + 1]
        if last - first < 2:
            continue
        hardest = first
        for row in range(first, last):
            if table[row, PT] > table[hardest, PT]:
                hardest = row
        partner = -1
        best = (False, -math.inf)
        for row in range(first, last):
            rank = (table[row, PDG_ID] * table[hardest, PDG_ID] < 0, table[row, PT])
            if row != hardest and rank > best:
                partner = row
                best = rank
        side = 0 if table[hardest, PDG_ID] < 0 else 1
        pairs[event, side] = hardest
        pairs[event, 1 - side] = partner
    return pairs


@kernel
def with_clean_jets(
    leptons: Accepted, lepton_rows: Array, jets: Accepted, separation: float
) -> SelectedObjects:
    """Describe each event's two leptons, if it has them, and clean its jets.

    A jet is clean if it is at least `separation` in ΔR from both leptons.
    """
    events = len(lepton_rows)
    chosen = SelectedObjects(
        leptons=lepton_rows,
        clean=np.zeros(len(jets.rows), np.bool_),
        clean_count=np.zeros(events, np.int32),
        tag_count=np.zeros(events, np.int32),
        m_ll=np.zeros(events),
        same_flavour=np.zeros(events, np.bool_),
    )
    table = leptons.rows
    for event in range(events):
        plus, minus = lepton_rows[event, 0], lepton_rows[event, 1]
        if plus < 0:
            continue
        chosen.m_ll[event] = mass_of(add(as_vector(table[plus]), as_vector(table[minus])))
        chosen.same_flavour[event] = abs(table[plus, PDG_ID]) == abs(table[minus, PDG_ID])
        for i in range(jets.offsets[event], jets.offsets[event + 1]):
            jet = jets.rows[i]
            nearest2 = math.inf
            for k in (plus, minus):
                nearest2 = min(nearest2, delta_r2(jet[ETA], jet[PHI], table[k, ETA], table[k, PHI]))
            if nearest2 < separation**2:
                continue
            chosen.clean[i] = True
            chosen.clean_count[event] += 1
            if jet[PDG_ID] != 0:
                chosen.tag_count[event] += 1
    return chosen


def start_cutflow(source: Source, leptons: Accepted, jets: Accepted, met: Array) -> Cutflow:
    """Start the cutflow, with the user's mask and the check that these objects are finite."""
    return source.start_cutflow(leptons.bad | jets.bad | ~np.isfinite(met).all(axis=1))


def select(source: Source, settings: TTbarSettings, cuts: TTbarCuts) -> tuple[Selection, Cutflow]:
    """Choose each event's leptons and clean jets, and apply the cuts."""
    lepton_limits = [(cuts.lepton_pt_min, cuts.lepton_eta_max)]
    leptons = accept(source.leptons(with_tau_decays=True), lepton_limits)
    jets = accept([source.jets(settings)], [(cuts.jet_pt_min, cuts.jet_eta_max)], "jets")
    met = source.met(settings)

    has_two = np.diff(leptons.offsets) == 2
    lepton_rows = hardest_leptons(leptons)
    is_opposite = has_two.copy()
    is_opposite[has_two] = leptons.rows[lepton_rows[has_two], PDG_ID].prod(axis=1) < 0
    lepton_rows[~is_opposite] = -1
    chosen = with_clean_jets(leptons, lepton_rows, jets, cuts.jet_lepton_delta_r_min)

    met_min = np.where(chosen.same_flavour, cuts.met_min_same_flavour, cuts.met_min_emu)
    cutflow = start_cutflow(source, leptons, jets, met)
    cutflow.require("exactly two leptons", has_two)
    cutflow.require("opposite charges", is_opposite)
    cutflow.require("dilepton mass", chosen.m_ll >= cuts.m_ll_min)
    cutflow.require("Z veto", ~chosen.same_flavour | (np.abs(chosen.m_ll - _M_Z) >= cuts.z_veto))
    cutflow.require("MET", np.hypot(*met.T) >= met_min)
    cutflow.require("two jets", chosen.clean_count >= 2)
    if cuts.tags_min:
        name = "two b tags" if cuts.tags_min == 2 else "one b tag"
        cutflow.require(name, chosen.tag_count >= cuts.tags_min)
    selection = Selection.of(source, settings, leptons, jets, met, chosen, cutflow, cuts.jet_pt_min)
    return selection, cutflow
