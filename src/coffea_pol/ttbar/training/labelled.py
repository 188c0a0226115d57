"""Events whose true pairing is known, as training and comparisons use them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import PDG_ID
from coffea_pol.ttbar.analysis import TTbarEvaluation
from coffea_pol.ttbar.candidates import Candidates, smear_candidates
from coffea_pol.ttbar.jet_pairs import CONTEXT, JetPairs
from coffea_pol.ttbar.training.parton_table import candidates_of
from coffea_pol.ttbar.truth import right_and_swapped

_OF_EVENTS = ("weight", "entry", "m_tt", "jet_count", "lepton_ids")


@dataclass(frozen=True)
class PairedEvents:
    """`truth` has a value for each pair: 1 if its first jet is ℓ⁺'s and its second ℓ⁻'s, −1 for
    the reverse, and otherwise 0. `m_tt` is the true mass, or NaN.
    """

    pairs: JetPairs
    truth: Array
    weight: Array
    entry: Array
    m_tt: Array
    jet_count: Array
    lepton_ids: Array

    def __len__(self) -> int:
        return len(self.weight)

    def where(self, keep: Array) -> Self:
        columns = (getattr(self, name)[keep] for name in _OF_EVENTS)
        return type(self)(self.pairs.of_events(keep), self.truth[self.pairs.spread(keep)], *columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        def column(name: str, owners: Sequence[Any]) -> Array:
            return np.concatenate([getattr(owner, name) for owner in owners])

        pairs = [part.pairs for part in parts]
        offsets = np.concatenate([[0], *(np.diff(p.offsets) for p in pairs)]).cumsum()
        seen = [p.candidates for p in pairs]
        candidates = Candidates(*(column(name, seen) for name in ("jets", "leptons", "met")))
        whole = JetPairs(
            offsets,
            column("jets", pairs),
            candidates,
            column("context", pairs),
            pairs[0].open_choice,
        )
        return cls(whole, *(column(name, parts) for name in ("truth", *_OF_EVENTS)))

    @classmethod
    def of_partons(cls, momenta: Array, lepton_ids: Array, *, smear: bool) -> Self:
        """From the rows of a parton table, whose order is the answer: the jets go by pT instead."""
        seen, count = candidates_of(momenta), len(momenta)
        seen = smear_candidates(seen, lepton_ids, 0) if smear else seen
        reverse = np.less(*kin.transverse_momenta(seen.jets).T)
        seen.jets[reverse] = seen.jets[reverse, ::-1]
        jets, context = np.arange(2 * count).reshape(-1, 2), np.zeros((count, len(CONTEXT)))
        return cls(
            JetPairs(np.arange(count + 1), jets, seen, context, open_choice=False),
            np.where(reverse, -1, 1),
            np.ones(count),
            np.arange(count),
            kin.masses(momenta.sum(axis=1)),
            np.full(count, 2),
            lepton_ids,
        )


class PairedEventsCollector(Collector):
    """Collects `events`, by file and first entry, with all their pairs of jets; and `taggers`."""

    def collect(self, processor: AnalysisProcessor, evaluation: TTbarEvaluation) -> dict[str, Any]:
        source = evaluation.chunk
        if evaluation.truth is None:
            raise InputError(
                f"{source.origin}: the true pairing is needed, and at the level {source.level} "
                "this file has no generator particles"
            )
        truth = evaluation.truth.true_jets
        selection = evaluation.reconstruction.selection
        pairs = selection.pairs(processor.analysis.settings, choosing=selection.can_choose)
        rows = selection.rows
        start = source.metadata.get("entrystart", 0)
        right, swapped = right_and_swapped(pairs.spread(truth.jets[rows]), pairs.jets)
        events = PairedEvents(
            pairs=pairs,
            truth=right.astype(np.int8) - swapped,
            weight=source.weights[rows],
            entry=start + rows,
            m_tt=truth.m_tt[rows],
            jet_count=selection.chosen.clean_count[rows],
            lepton_ids=selection.lepton_pairs[..., PDG_ID].astype(int),
        )
        return {
            "events": {(source.origin, start): [events.where(evaluation.cutflow.alive[rows])]},
            "taggers": {evaluation.reconstruction.tagger},
        }
