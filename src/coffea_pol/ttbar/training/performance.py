"""Purity against efficiency, and calibration, of any method's choices."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.physics.moments import Measured, Moments
from coffea_pol.ttbar.jet_pairs import JetPairs
from coffea_pol.ttbar.scores import PairScores, best_assignment, probability

PURITIES = (90, 95, 99)
# A card gives a cut only if the events that pass it would hold this many wrong ones at its purity.
# Their share is then known to a quarter of itself.
_FEWEST_WRONG = 16


@dataclass(frozen=True)
class Choices:
    """How well a method chose in each event.

    Attributes:
        right: 1 or 0. Where the method cannot choose, it is what a coin would get.
        confidence: Anything that ranks the events, and 0 where the method cannot choose.
        weight: The event weight.
    """

    right: Array
    confidence: Array
    weight: Array

    @classmethod
    def of_scores(cls, score_of_truth: Array) -> Self:
        """Judge unweighted events by the probability given to each event's true pairing."""
        right = 0.5 + 0.5 * np.sign(score_of_truth - 0.5)
        confidence = np.maximum(score_of_truth, 1 - score_of_truth)
        return cls(right=right, confidence=confidence, weight=np.ones(len(right)))

    @property
    def score(self) -> Array:
        """The confidence, where that is a probability: an unresolved event has a coin's."""
        return np.where(self.confidence > 0, self.confidence, 0.5)

    @functools.cached_property
    def _ranking(self) -> tuple[Array, Array]:
        """The order of falling confidence, and where a cut can fall: never between equals."""
        order = np.argsort(-self.confidence, kind="stable")
        return order, np.flatnonzero(np.diff(self.confidence[order], append=-np.inf))

    def curve(self, weight: Array | None = None) -> tuple[Array, Array, Array]:
        """Compute the efficiency and purity of `confidence >= cut`, and the cut, for every cut."""
        order, ends = self._ranking
        weight = (self.weight if weight is None else weight)[order]
        kept = weight.cumsum()[ends]
        right = (weight * self.right[order]).cumsum()[ends]
        with np.errstate(all="ignore"):
            return kept / kept[-1], right / kept, self.confidence[order[ends]]

    def working_points(self, weight: Array | None = None) -> dict[str, float]:
        """Compute the purity, and the loosest cut for each of PURITIES with its efficiency.

        A purity that is out of reach has the efficiency 0, and the cut 1.
        """
        efficiency, purity, cut = self.curve(weight)
        points = {"purity": float(purity[-1])}
        for target in PURITIES:
            reached = np.flatnonzero((purity >= target / 100) & (efficiency > 0))
            if reached.size:
                points[f"efficiency_at_{target}"] = float(efficiency[reached[-1]])
                points[f"cut_for_{target}"] = float(cut[reached[-1]])
            else:
                points[f"efficiency_at_{target}"] = 0.0
                points[f"cut_for_{target}"] = 1.0
        return points

    def purity_in(self, values: Array, edges: Array) -> Measured:
        """Compute the purity in bins of an observable."""
        weights = {"right": self.weight * self.right, "all": self.weight}
        return Moments.of(weights, values, edges).ratio("right", "all")

    def calibration(self) -> tuple[Array, Measured]:
        """Compute the mean score and the purity in each tenth of the events, by rising score."""
        falling, _ = self._ranking
        count = len(falling)
        decile = np.empty(count)
        decile[falling[::-1]] = np.arange(count) * 10 // count
        edges = np.arange(11)
        weights = {"score": self.weight * self.score, "all": self.weight}
        mean_score = Moments.of(weights, decile, edges).ratio("score", "all").value
        return mean_score, self.purity_in(decile, edges)

    def card_figures(self) -> dict[str, float]:
        """Compute the `accuracy` of a model's card, if these are its validation events.

        A cut that rests on too few of them counts as out of reach.
        """
        points = self.working_points()
        for target in PURITIES:
            passing = self.weight[self.confidence >= points[f"cut_for_{target}"]]
            fewest_events = _FEWEST_WRONG / (1 - target / 100)
            if passing.sum() ** 2 < fewest_events * (passing @ passing):
                points |= {f"efficiency_at_{target}": 0.0, f"cut_for_{target}": 1.0}
        cuts = {name: value for name, value in points.items() if name.startswith("cut_")}
        measured = {name: value for name, value in points.items() if name not in cuts}
        purity = self.purity_in(np.zeros(len(self.right)), np.arange(2))
        measured["purity_error"] = float(purity.error[0])
        measured["mean_score"] = float(np.average(self.confidence, weights=self.weight))
        return {f"validation_{name}": value for name, value in measured.items()} | cuts


def assignment_figures(
    pairs: JetPairs, scores: PairScores, truth: Array, weight: Array
) -> dict[str, float]:
    """Compute a card's figures: of `score`, and of `order_score` on the true jets.

    `truth` and `weight` are those of `PairedEvents`.
    """
    best = best_assignment(pairs, scores)
    assignments = Choices(
        right=truth[best.row] * best.logit > 0, confidence=best.score, weight=weight
    )
    true_jets = truth != 0
    orders = Choices(
        right=(truth * scores.logit)[true_jets] > 0,
        confidence=probability(abs(scores.logit[true_jets])),
        weight=pairs.spread(weight)[true_jets],
    )
    of_orders = {f"order_{name}": value for name, value in orders.card_figures().items()}
    return assignments.card_figures() | of_orders
