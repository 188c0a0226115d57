"""Selected events with their labels, as training and comparisons use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.learning.splits import Split, in_split
from coffea_pol.zz.analysis import ZZEvaluation
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.observables import Features

_COLUMNS = ("leptons", "sqrt_s", "weight", "entry")


@dataclass(frozen=True)
class LabelledEvents:
    """`leptons` are the selected ones, (events, 4, 4). `ratios` has LL, and any other state."""

    leptons: Array
    sqrt_s: Array
    weight: Array
    entry: Array
    ratios: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: Array | slice) -> Self:
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return type(self)(**columns, ratios={name: r[rows] for name, r in self.ratios.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS
        }
        ratios = {s: np.concatenate([part.ratios[s] for part in parts]) for s in parts[0].ratios}
        return cls(**columns, ratios=ratios)

    def in_split(self, split: Split) -> Array:
        return in_split(self.entry, split)

    def features(self) -> Features:
        return Features(self.leptons, self.sqrt_s)


def labelled_events(evaluation: ZZEvaluation) -> tuple[LabelledEvents, Array]:
    """The selected events that have a label, and their rows in the chunk."""
    assert evaluation.truth is not None
    source = evaluation.chunk
    selected = evaluation.reconstruction.scored
    truth = evaluation.truth.scored
    rows = np.flatnonzero(selected.columns.good & truth.columns.good)
    in_selected, in_truth = (np.cumsum(s.columns.good)[rows] - 1 for s in (selected, truth))
    leptons = selected.features.leptons[selected.rows[in_selected]]
    ratios = {s: truth.columns.values[s][in_truth] for s in STATES if s in truth.columns.values}
    if "LT" in ratios and "TL" in ratios:
        exchanged = _bosons_exchanged(leptons, truth.features.leptons[truth.rows[in_truth]])
        lt, tl = ratios["LT"], ratios["TL"]
        ratios |= {"LT": np.where(exchanged, tl, lt), "TL": np.where(exchanged, lt, tl)}
    entry = source.metadata.get("entrystart", 0) + rows
    return LabelledEvents(leptons, source.sqrt_s[rows], source.weights[rows], entry, ratios), rows


def _bosons_exchanged(seen: Array, true: Array) -> Array:
    """In 4e and 4μ boson 1 is the pair nearer M_Z, which resolution can change."""
    straight, crossed = (
        np.square(seen - true[:, order]).sum(axis=(1, 2)) for order in ([0, 1, 2, 3], [2, 3, 0, 1])
    )
    return crossed < straight


class LabelledEventsCollector(Collector):
    """Collects `events`, by file and first entry, and `labels`, their origins."""

    def collect(self, processor: AnalysisProcessor, evaluation: ZZEvaluation) -> dict[str, Any]:
        assert evaluation.truth is not None
        source = evaluation.chunk
        chunk = source.origin, source.metadata.get("entrystart", 0)
        return {
            "events": {chunk: [labelled_events(evaluation)[0]]},
            "labels": {evaluation.truth.label_origin},
        }
