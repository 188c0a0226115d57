"""Selected events with the true b quarks of their tops, from which the solver's tables are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, subtract
from coffea_pol.physics.particles import TAU
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.running.samples import in_order, listing, process
from coffea_pol.ttbar.analysis import TTbarAnalysis, TTbarEvaluation
from coffea_pol.ttbar.decays import Partons, momentum_of, partons_of, top_momentum, true_decay
from coffea_pol.ttbar.kinematics.solver_tables import SolverTables
from coffea_pol.ttbar.training.labelled import PairedEvents, PairedEventsCollector, PairedSample

# With fewer, the highest bin of the m_bℓ density has an error above 15%.
FEWEST_FOR_TABLES = 300


@kernel
def _bottoms(partons: Partons, events: Array) -> Array:
    """Find the b and b̄ of these events, as (events, 2, 4); NaN if unknown, or if W → τν.

    A b quark is its top less the W. Its own last copy has lost what it radiated into its jet.
    """
    record = partons.particles
    bottoms = np.full((len(events), 2, 4), np.nan)
    for number, event in enumerate(events):
        for side in range(2):
            decay = true_decay(partons, event, side)
            if decay.lepton < 0 or decay.neutrino < 0 or abs(record.pdg_id[decay.lepton]) == TAU:
                continue
            w_boson = add(momentum_of(record, decay.lepton), momentum_of(record, decay.neutrino))
            bottom = subtract(top_momentum(record, decay), w_boson)
            for component in range(4):
                bottoms[number, side, component] = bottom[component]
    return bottoms


@dataclass(frozen=True)
class _Chunk:
    """What is kept of one chunk."""

    events: PairedEvents
    bottoms: Array

    def __len__(self) -> int:
        return len(self.events)


class _BottomsCollector(PairedEventsCollector):
    """Collects the true b quarks beside each chunk's selected events."""

    def collect(self, processor: AnalysisProcessor, evaluation: TTbarEvaluation) -> dict[str, Any]:
        """Return what the base class does, with a `_Chunk` in place of the events."""
        collected = super().collect(processor, evaluation)
        ((key, (events,)),) = collected["events"].items()
        selected = np.flatnonzero(evaluation.cutflow.alive)
        partons = partons_of(evaluation.source)
        assert partons is not None  # the base class has refused such a file
        return collected | {"events": {key: [_Chunk(events, _bottoms(partons, selected))]}}


def read_with_products(
    paths: Sequence[Path], options: Mapping[str, Any]
) -> tuple[PairedSample, Array]:
    """Read into memory the selected events, with their truth and their true b and b̄."""
    # The model only decides which events are in range, and the quickest will do.
    run_options, settings = split_options(
        RunOptions, {"model": "smeared", **options}, TTbarAnalysis
    )
    processor = AnalysisProcessor(TTbarAnalysis, collector=_BottomsCollector(), **settings)
    totals = process(processor, paths, run_options)
    chunks = in_order(totals)
    sample = PairedSample(
        events=PairedEvents.joined([chunk.events for chunk in chunks]),
        level=totals["level"],
        origin=listing(paths),
        taggers=frozenset(totals["taggers"]),
    )
    return sample, np.concatenate([chunk.bottoms for chunk in chunks])


def tables_of(events: PairedEvents, bottoms: Array) -> SolverTables | None:
    """Measure the solver's tables on the events that have both true jets, if there are enough."""
    pairs = events.pairs
    is_known = np.isfinite(bottoms + events.leptons).all(axis=(1, 2))
    # Rounding in the record can leave a very soft b quark without energy.
    is_known &= (bottoms[..., 3] > 0).all(axis=1)
    rows = np.flatnonzero((events.truth != 0) & pairs.spread(is_known))
    owners = pairs.spread(np.arange(len(events)))[rows]
    weight = events.weight[owners]
    if not weight.sum() > np.sqrt(FEWEST_FOR_TABLES * (weight @ weight)):
        return None
    seen = pairs.candidates[rows]
    is_swapped = events.truth[rows] < 0
    seen.jets[is_swapped] = seen.jets[is_swapped, ::-1]
    return SolverTables.measured(seen, bottoms[owners], events.leptons[owners], weight)
