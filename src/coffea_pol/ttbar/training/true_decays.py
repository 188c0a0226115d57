"""Selected events with the true products of their tops, from which the solver's tables are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.processor import AnalysisProcessor
from coffea_pol.physics.kernels import kernel
from coffea_pol.physics.kinematics import add, subtract
from coffea_pol.physics.particles import TAU
from coffea_pol.running.options import RunOptions, split_options
from coffea_pol.running.samples import in_order, listing, process
from coffea_pol.ttbar.analysis import TTbarAnalysis, TTbarEvaluation
from coffea_pol.ttbar.decays import Partons, find_decay, momentum_of, partons_of, top_momentum
from coffea_pol.ttbar.kinematics.solver_tables import SolverTables
from coffea_pol.ttbar.training.labelled import PairedEvents, PairedEventsCollector, PairedSample

# With fewer, the highest bin of the m_bℓ density has an error above 15%.
FEWEST_FOR_TABLES = 300


@dataclass(frozen=True)
class TrueProducts:
    """The b quarks and charged leptons of t and t̄, each as (events, 2, 4).

    They are NaN where the record lacks the decay, or the lepton is a τ.
    """

    bottoms: Array
    leptons: Array

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.bottoms[rows], self.leptons[rows])

    @classmethod
    def of_partons(cls, momenta: Array) -> Self:
        """Take them from the momenta of a parton table."""
        return cls(bottoms=momenta[:, :2], leptons=momenta[:, 2:4])


@kernel
def _products(partons: Partons, events: Array) -> tuple[Array, Array]:
    """Find the b quarks and the leptons of these events.

    A b quark is its top less the W. Its own last copy has lost what it radiated into its jet.
    """
    record = partons.particles
    bottoms = np.full((len(events), 2, 4), np.nan)
    leptons = np.full((len(events), 2, 4), np.nan)
    for number, event in enumerate(events):
        for side in range(2):
            decay = find_decay(partons, event, side)
            if decay.lepton < 0 or decay.neutrino < 0 or abs(record.pdg_id[decay.lepton]) == TAU:
                continue
            lepton = momentum_of(record, decay.lepton)
            w_boson = add(lepton, momentum_of(record, decay.neutrino))
            bottom = subtract(top_momentum(record, decay), w_boson)
            for component in range(4):
                bottoms[number, side, component] = bottom[component]
                leptons[number, side, component] = lepton[component]
    return bottoms, leptons


@dataclass(frozen=True)
class _Chunk:
    """What is kept of one chunk."""

    events: PairedEvents
    products: TrueProducts

    def __len__(self) -> int:
        return len(self.events)


class _ProductsCollector(PairedEventsCollector):
    """Collects the true products beside each chunk's selected events."""

    def collect(self, processor: AnalysisProcessor, evaluation: TTbarEvaluation) -> dict[str, Any]:
        """Return what the base class does, with a `_Chunk` in place of the events."""
        collected = super().collect(processor, evaluation)
        ((key, (events,)),) = collected["events"].items()
        selected = np.flatnonzero(evaluation.cutflow.alive)
        partons = partons_of(evaluation.source)
        if partons is None:
            products = TrueProducts(*np.full((2, len(selected), 2, 4), np.nan))
        else:
            products = TrueProducts(*_products(partons, selected))
        return collected | {"events": {key: [_Chunk(events, products)]}}


def read_with_products(
    paths: Sequence[Path], options: Mapping[str, Any]
) -> tuple[PairedSample, TrueProducts]:
    """Read into memory the selected events, with their true pairing and their true products."""
    # The model only decides which events are in range, and the quickest will do.
    run_options, settings = split_options(
        RunOptions, {"model": "smeared", **options}, TTbarAnalysis
    )
    processor = AnalysisProcessor(TTbarAnalysis, collector=_ProductsCollector(), **settings)
    totals = process(processor, paths, run_options)
    chunks = in_order(totals)
    sample = PairedSample(
        events=PairedEvents.joined([chunk.events for chunk in chunks]),
        level=totals["level"],
        origin=listing(paths),
        taggers=frozenset(totals["taggers"]),
    )
    products = TrueProducts(
        bottoms=np.concatenate([chunk.products.bottoms for chunk in chunks]),
        leptons=np.concatenate([chunk.products.leptons for chunk in chunks]),
    )
    return sample, products


def tables_of(events: PairedEvents, products: TrueProducts) -> SolverTables | None:
    """Measure the solver's tables on the events that have both true jets, if there are enough."""
    pairs = events.pairs
    is_known = np.isfinite(products.bottoms + products.leptons).all(axis=(1, 2))
    # Rounding in the record can leave a very soft b quark without energy.
    is_known &= (products.bottoms[..., 3] > 0).all(axis=1)
    rows = np.flatnonzero((events.truth != 0) & pairs.spread(is_known))
    owners = pairs.spread(np.arange(len(events)))[rows]
    weight = events.weight[owners]
    if not weight.sum() > np.sqrt(FEWEST_FOR_TABLES * (weight @ weight)):
        return None
    seen = pairs.candidates[rows]
    is_swapped = events.truth[rows] < 0
    seen.jets[is_swapped] = seen.jets[is_swapped, ::-1]
    true = products[owners]
    return SolverTables.measured(seen, true.bottoms, true.leptons, weight)
