"""Purity against efficiency, and calibration, of any method's choices."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured, Moments

PURITIES = (90, 95, 99)


@dataclass(frozen=True)
class Choices:
    """`right` is 1 or 0 for each event. Where the method cannot choose it is what a coin would
    get, and the `confidence` is 0. `confidence` need only rank the events.
    """

    right: Array
    confidence: Array
    weight: Array

    @classmethod
    def of_scores(cls, score_of_truth: Array) -> Self:
        """From the probability given to each event's true pairing."""
        right = 0.5 + 0.5 * np.sign(score_of_truth - 0.5)
        return cls(right, np.maximum(score_of_truth, 1 - score_of_truth), np.ones(len(right)))

    @property
    def score(self) -> Array:
        """The confidence, where that is a probability: an unresolved event has a coin's."""
        return np.where(self.confidence > 0, self.confidence, 0.5)

    @functools.cached_property
    def _ranking(self) -> tuple[Array, Array]:
        """By falling confidence, and the places where a cut can fall: never between equals."""
        order = np.argsort(-self.confidence, kind="stable")
        return order, np.flatnonzero(np.diff(self.confidence[order], append=-np.inf))

    def curve(self, weight: Array | None = None) -> tuple[Array, Array, Array]:
        """The efficiency and purity of `confidence >= cut`, and the cut, for every cut."""
        order, ends = self._ranking
        weight = (self.weight if weight is None else weight)[order]
        kept, right = weight.cumsum()[ends], (weight * self.right[order]).cumsum()[ends]
        with np.errstate(all="ignore"):
            return kept / kept[-1], right / kept, self.confidence[order[ends]]

    def working_points(self, weight: Array | None = None) -> dict[str, float]:
        """A purity that is out of reach has the efficiency 0, and the cut 1."""
        efficiency, purity, cut = self.curve(weight)
        found = {"purity": float(purity[-1])}
        for target in PURITIES:
            reached = np.flatnonzero((purity >= target / 100) & (efficiency > 0))[-1:]
            found[f"efficiency_at_{target}"] = float(efficiency[reached].max(initial=0))
            found[f"cut_for_{target}"] = float(cut[reached].min()) if reached.size else 1.0
        return found

    def purity_in(self, values: Array, edges: Array) -> Measured:
        weights = {"right": self.weight * self.right, "all": self.weight}
        return Moments.of(weights, values, edges).ratio("right", "all")

    def calibration(self) -> tuple[Array, Measured]:
        """The mean score and the purity in each tenth of the events, by rising score."""
        tenth = np.empty(len(self.right))
        tenth[self._ranking[0][::-1]] = np.arange(len(tenth)) * 10 // len(tenth)
        weights = {"score": self.weight * self.score, "all": self.weight}
        mean = Moments.of(weights, tenth, np.arange(11)).ratio("score", "all").value
        return mean, self.purity_in(tenth, np.arange(11))

    def card_figures(self) -> dict[str, float]:
        """For a model's card, from its validation events."""
        points = self.working_points()
        purity = self.purity_in(np.zeros(len(self.right)), np.arange(2))
        measured = {name: value for name, value in points.items() if "cut" not in name} | {
            "purity_error": float(purity.error[0]),
            "mean_score": float(np.average(self.confidence, weights=self.weight)),
        }
        cuts = {name: value for name, value in points.items() if "cut" in name}
        return {f"validation_{name}": value for name, value in measured.items()} | cuts
