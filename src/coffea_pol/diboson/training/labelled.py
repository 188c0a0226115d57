"""Selected events with their labels, as training and comparisons use them."""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.features import LazyFeatures
from coffea_pol.core.processor import AnalysisProcessor, Collector
from coffea_pol.core.settings import Level
from coffea_pol.diboson.analysis import PairEvaluation
from coffea_pol.diboson.rows import WeightedRows
from coffea_pol.learning.splits import Split, in_split


@dataclass(frozen=True, kw_only=True)
class LabelledRows(WeightedRows, abc.ABC):
    """Selected events with their true polarisation ratios.

    Attributes:
        leptons: The selected leptons' momenta, (events, leptons, 4).
        sqrt_s: The collision energy.
        entry: Each event's number in its file, which decides its split.
        ratios: The labels by state: LL, and any other that the sample has.
    """

    leptons: Array
    sqrt_s: Array
    entry: Array
    ratios: Mapping[str, Array]

    @abc.abstractmethod
    def features(self) -> LazyFeatures:
        """Return the features from which a model takes its inputs."""

    def in_split(self, split: Split) -> Array:
        """Mark the events of one split."""
        return in_split(self.entry, split)

    def training_columns(self, inputs: Sequence[str], states: Sequence[str]) -> list[Array]:
        """Return in float32 the inputs, the labels (events, states), and weights of mean size 1."""
        labels = np.column_stack([self.ratios[state] for state in states]).astype(np.float32)
        weight = self.weight / np.abs(self.weight).mean()
        return [self.features().matrix(inputs), labels, weight.astype(np.float32)]


RowsT = TypeVar("RowsT", bound=LabelledRows)


@dataclass(frozen=True, kw_only=True)
class LabelledSample(Generic[RowsT]):
    """A sample's labelled events, their leptons' level, and in words where they come from."""

    events: RowsT
    level: Level
    origin: str


def place_among(good: Array, rows: Array) -> Array:
    """Turn rows of a chunk into rows of the values that only its `good` events have."""
    return np.cumsum(good)[rows] - 1


class LabelledEventsCollector(Collector):
    """Collects the labelled events that a function finds in each chunk."""

    def __init__(self, events_of: Callable[[PairEvaluation], LabelledRows]) -> None:
        self._events_of = events_of

    def collect(self, processor: AnalysisProcessor, evaluation: PairEvaluation) -> dict[str, Any]:
        """Return `events`, under their file and first entry, and the origin of their `labels`."""
        assert evaluation.truth is not None
        source = evaluation.source
        chunk = source.origin, source.metadata.get("entrystart", 0)
        events = self._events_of(evaluation)
        return {"events": {chunk: [events]}, "labels": {evaluation.truth.label_origin}}
