"""Unweighted events from weighted trial points: the part that every generator here shares."""

import abc
import math
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
from scipy.stats import qmc

from coffea_pol.core.arrays import Array
from coffea_pol.diboson.rows import WeightedRows

_REPLICAS = 8

TrialsT = TypeVar("TrialsT", bound=WeightedRows)
EventsT = TypeVar("EventsT", bound=WeightedRows)


class Unweighter(abc.ABC, Generic[TrialsT, EventsT]):
    """Integrates a cross section, and draws events from it.

    The events have the weight 1, except that one above the ceiling keeps its excess.

    Attributes:
        dimensions: The uniform numbers that make one trial point.
        trials_per_batch: A power of two.
        cross_section: In pb.
        cross_section_error: Its statistical error.
    """

    dimensions: int
    trials_per_batch: int

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        # The spread between independently scrambled sequences gives the error.
        replicas = []
        for _ in range(_REPLICAS):
            uniform = qmc.Sobol(self.dimensions, rng=rng).random(self.trials_per_batch).T
            replicas.append(self.trials(uniform).weight)
        weights = np.array(replicas)
        self.cross_section = float(weights.mean())
        self.cross_section_error = float(weights.mean(axis=1).std(ddof=1) / math.sqrt(_REPLICAS))
        self._ceiling = self.ceiling(weights.ravel())

    @abc.abstractmethod
    def trials(self, uniform: Array) -> TrialsT:
        """Map uniform numbers, (dimensions, points), to points whose mean weight is σ in pb."""

    @abc.abstractmethod
    def decayed(self, points: TrialsT) -> EventsT:
        """Make an event of each point, with its weight."""

    def ceiling(self, weights: Array) -> float:
        """Choose the weight above which a point is always accepted."""
        return float(weights.max())

    def generate(self, count: int) -> EventsT:
        """Generate exactly this many events."""
        batches = [self.decayed(self.unweighted_points())]
        while sum(map(len, batches)) < count:
            batches.append(self.decayed(self.unweighted_points()))
        return batches[0].joined(batches)[:count]

    def unweighted_points(self) -> TrialsT:
        """Draw one batch of trial points, and return those that are accepted."""
        trials = self.trials(self._rng.random((self.dimensions, self.trials_per_batch)))
        points = trials[trials.weight > self._ceiling * self._rng.random(len(trials))]
        return replace(points, weight=np.maximum(points.weight / self._ceiling, 1))
