"""Events whose true pairing is known, as training and comparisons use them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.core.settings import Level
from coffea_pol.inference.model import in_range
from coffea_pol.physics import kinematics as kin
from coffea_pol.physics.particles import PDG_ID
from coffea_pol.ttbar.analysis import TTbarEvaluation
from coffea_pol.ttbar.candidates import Candidates, smear_candidates
from coffea_pol.ttbar.generator_tops import true_tops
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.model_inputs.features import PairingFeatures
from coffea_pol.ttbar.tagger import Tagger
from coffea_pol.ttbar.training.parton_table import candidates_of
from coffea_pol.ttbar.truth import right_and_swapped

_OF_EVENTS = ("weight", "entry", "m_tt", "jet_count", "lepton_ids", "tops", "leptons")
# The least and the largest value of some features, as on a model's card.
ValidRange = dict[str, tuple[float, float]]


def _concatenated(name: str, owners: Sequence[Any]) -> Array:
    """Concatenate one attribute of several objects."""
    return np.concatenate([getattr(owner, name) for owner in owners])


def _joined_pairs(parts: Sequence[JetPairs]) -> JetPairs:
    """Concatenate the jet pairs of several chunks."""
    counts = np.concatenate([np.diff(part.offsets) for part in parts])
    candidates = [part.candidates for part in parts]
    return JetPairs(
        offsets=np.append(0, counts.cumsum()),
        jets=_concatenated("jets", parts),
        candidates=Candidates(
            jets=_concatenated("jets", candidates),
            leptons=_concatenated("leptons", candidates),
            met=_concatenated("met", candidates),
        ),
        context=_concatenated("context", parts),
        others=_concatenated("others", parts),
        open_choice=parts[0].open_choice,
        quarks=parts[0].quarks,
    )


@dataclass(frozen=True, kw_only=True)
class PairedEvents:
    """Selected events with their pairs of jets, and which pair is the true one.

    Attributes:
        pairs: Every pair of jets on offer.
        truth: For each pair, 1 if its first jet is ℓ⁺'s and its second ℓ⁻'s, −1 for the reverse,
            and otherwise 0.
        weight: The event weight.
        entry: Each event's number in its file, which decides its split.
        m_tt: The true mass of the top pair, or NaN.
        jet_count: The number of selected jets.
        lepton_ids: The PDG codes of ℓ⁺ and ℓ⁻.
        tops: The generator's t and t̄, as (events, 2, 4), or NaN.
        leptons: Its ℓ⁺ and ℓ⁻, likewise.
    """

    pairs: JetPairs
    truth: Array
    weight: Array
    entry: Array
    m_tt: Array
    jet_count: Array
    lepton_ids: Array
    tops: Array
    leptons: Array

    def __len__(self) -> int:
        return len(self.weight)

    def where(self, keep: Array) -> Self:
        """Return the events of a mask, each with all its pairs."""
        columns = {name: getattr(self, name)[keep] for name in _OF_EVENTS}
        truth = self.truth[self.pairs.spread(keep)]
        return type(self)(pairs=self.pairs.of_events(keep), truth=truth, **columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the events of several chunks."""
        columns = {name: _concatenated(name, parts) for name in ("truth", *_OF_EVENTS)}
        return cls(pairs=_joined_pairs([part.pairs for part in parts]), **columns)

    @classmethod
    def of_partons(cls, momenta: Array, lepton_ids: Array, *, smear: bool) -> Self:
        """Make events of a parton table. Its order is the answer, so the jets go by pT instead."""
        count = len(momenta)
        candidates = candidates_of(momenta)
        if smear:
            candidates = smear_candidates(candidates, lepton_ids, 0)
        pt_of_b, pt_of_bbar = kin.transverse_momenta(candidates.jets).T
        reverse = pt_of_b < pt_of_bbar
        candidates.jets[reverse] = candidates.jets[reverse, ::-1]
        return cls(
            pairs=JetPairs.of_two(candidates, quarks=True),
            truth=np.where(reverse, -1, 1),
            weight=np.ones(count),
            entry=np.arange(count),
            m_tt=kin.masses(momenta.sum(axis=1)),
            jet_count=np.full(count, 2),
            lepton_ids=lepton_ids,
            tops=momenta.reshape(count, 3, 2, 4).sum(axis=1),
            leptons=momenta[:, 2:4],
        )


@dataclass(frozen=True, kw_only=True)
class PairedSample:
    """A sample's events, their objects' level, its files in words, and its b taggers."""

    events: PairedEvents
    level: Level
    origin: str
    taggers: frozenset[Tagger]


class PairedEventsCollector(Collector):
    """Collects the selected events of each chunk, with all their pairs of jets.

    Those that the run's model scores are kept, or with `valid_range` those inside it.
    """

    def __init__(self, valid_range: ValidRange | None = None) -> None:
        self._valid_range = valid_range

    def _in_range(self, pairs: JetPairs, scored: Array) -> Array:
        """Mark the events to keep. As in scoring, the first pair decides."""
        if self._valid_range is None:
            return scored
        features = PairingFeatures(pairs.candidates[pairs.first])
        return in_range(features, self._valid_range)

    def collect(self, processor: AnalysisProcessor, evaluation: TTbarEvaluation) -> dict[str, Any]:
        """Return `events`, under their file and first entry, and the chunk's b tagger."""
        source = evaluation.source
        tops = true_tops(source)
        if evaluation.truth is None or tops is None:
            raise InputError(
                f"{source.origin}: the true pairing is needed, and at the level {source.level} "
                "this file has no generator particles. A flat table needs the columns that the "
                "section [truth] of its map names."
            )
        true_jets = evaluation.truth.true_jets
        selection = evaluation.reconstruction.selection
        pairs = selection.pairs(processor.analysis.settings, choosing=selection.can_choose)
        rows = selection.rows
        start = source.metadata.get("entrystart", 0)
        right, swapped = right_and_swapped(pairs.spread(true_jets[rows]), pairs.jets)
        events = PairedEvents(
            pairs=pairs,
            truth=right.astype(np.int8) - swapped,
            weight=source.weights[rows],
            entry=start + rows,
            m_tt=tops.values()["m_tt"][rows],
            jet_count=selection.chosen.clean_count[rows],
            lepton_ids=selection.lepton_pairs[..., PDG_ID].astype(int),
            tops=tops.tops[rows],
            leptons=tops.leptons[rows],
        )
        kept = self._in_range(pairs, evaluation.cutflow.alive[rows])
        return {
            "events": {(source.origin, start): [events.where(kept)]},
            "taggers": {evaluation.reconstruction.tagger},
        }
