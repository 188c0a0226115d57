"""Selected events with their labels, as training and comparisons use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.core.settings import Level
from coffea_pol.learning.splits import Split, in_split
from coffea_pol.zz.analysis import ZZEvaluation
from coffea_pol.zz.constants import GLUON_PROCESSES, STATES
from coffea_pol.zz.observables import ZZFeatures

_COLUMNS = ("leptons", "sqrt_s", "weight", "entry")


@dataclass(frozen=True, kw_only=True)
class LabelledEvents:
    """Selected events with their true polarisation ratios.

    Attributes:
        leptons: The selected leptons' momenta, (events, 4, 4).
        sqrt_s: The collision energy.
        weight: The event weight.
        entry: Each event's number in its file, which decides its split.
        ratios: The labels by state: LL, and any other that the sample has.
    """

    leptons: Array
    sqrt_s: Array
    weight: Array
    entry: Array
    ratios: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: Array | slice) -> Self:
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        ratios = {state: ratio[rows] for state, ratio in self.ratios.items()}
        return type(self)(**columns, ratios=ratios)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the events of several chunks."""
        columns = {}
        for name in _COLUMNS:
            columns[name] = np.concatenate([getattr(part, name) for part in parts])
        ratios = {}
        for state in parts[0].ratios:
            ratios[state] = np.concatenate([part.ratios[state] for part in parts])
        return cls(**columns, ratios=ratios)

    def in_split(self, split: Split) -> Array:
        """Mark the events of one split."""
        return in_split(self.entry, split)

    def features(self) -> ZZFeatures:
        """Return the features from which a model takes its inputs."""
        return ZZFeatures(self.leptons, self.sqrt_s)


@dataclass(frozen=True, kw_only=True)
class LabelledSample:
    """A sample's labelled events, their leptons' level, and in words where they come from."""

    events: LabelledEvents
    level: Level
    origin: str


def place_among(good: Array, rows: Array) -> Array:
    """Turn rows of a chunk into rows of the values that only its `good` events have."""
    return np.cumsum(good)[rows] - 1


def labelled_events(evaluation: ZZEvaluation) -> tuple[LabelledEvents, Array]:
    """Return the selected events that have a label, and their rows in the chunk."""
    assert evaluation.truth is not None
    source = evaluation.source
    if evaluation.truth.process in GLUON_PROCESSES:
        raise ConfigError(
            f"{source.origin}: is gg → ZZ, and a model stands for the ratios of q q̄ → ZZ. Train "
            "and compare on q q̄ → ZZ alone; the weights of gg → ZZ need no model."
        )
    selected = evaluation.reconstruction.scored
    truth = evaluation.truth.scored
    rows = np.flatnonzero(selected.columns.good & truth.columns.good)
    in_selected = place_among(selected.columns.good, rows)
    in_truth = place_among(truth.columns.good, rows)
    leptons = selected.features.leptons[selected.rows[in_selected]]
    labels = truth.columns.values
    ratios = {state: labels[state][in_truth] for state in STATES if state in labels}
    if "LT" in ratios and "TL" in ratios:
        exchanged = _bosons_exchanged(leptons, truth.features.leptons[truth.rows[in_truth]])
        ratios |= {
            "LT": np.where(exchanged, ratios["TL"], ratios["LT"]),
            "TL": np.where(exchanged, ratios["LT"], ratios["TL"]),
        }
    events = LabelledEvents(
        leptons=leptons,
        sqrt_s=source.sqrt_s[rows],
        weight=source.weights[rows],
        entry=source.metadata.get("entrystart", 0) + rows,
        ratios=ratios,
    )
    return events, rows


def _bosons_exchanged(selected: Array, true: Array) -> Array:
    """Mark the events whose selected leptons have the bosons in the other order than the true.

    In 4e and 4μ boson 1 is the pair nearer M_Z, which resolution can change.
    """
    straight = np.square(selected - true).sum(axis=(1, 2))
    crossed = np.square(selected - true[:, [2, 3, 0, 1]]).sum(axis=(1, 2))
    return crossed < straight


class LabelledEventsCollector(Collector):
    """Collects the labelled events of each chunk."""

    def collect(self, processor: AnalysisProcessor, evaluation: ZZEvaluation) -> dict[str, Any]:
        """Return `events`, under their file and first entry, and the origin of their `labels`."""
        assert evaluation.truth is not None
        source = evaluation.source
        chunk = source.origin, source.metadata.get("entrystart", 0)
        events, _ = labelled_events(evaluation)
        return {"events": {chunk: [events]}, "labels": {evaluation.truth.label_origin}}
