"""Named cuts, applied in order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Status


class Cutflow:
    """The cuts that a chunk's events have been through, and where and why each event stopped.

    An analysis gets one from `Source.start_cutflow`, calls `require` for each cut, and ends with
    `require_scored` if it has a model. Every array has the shape (events,).

    Attributes:
        names: The steps so far. The first is "read".
        alive: Marks the events that have passed every step.
        passed: The number of cuts that each event passed before it stopped.
        status: The `Status` with which each event stopped, or OK.
        within_cuts: Marks the events that pass every `require`, whether they got a score or not.
        causes: Phrases that say why some of those got no score. An analysis adds its own.

    Args:
        events: The number of events.

    Example:
        >>> import numpy as np
        >>> from coffea_pol.core.cutflow import Cutflow
        >>> cutflow = Cutflow(3)
        >>> cutflow.require("two leptons", np.array([True, False, True]))
        >>> cutflow.status.tolist()
        [0, 1, 0]
        >>> cutflow.totals(np.array([1.0, 2.0, 0.5]))["two leptons"]
        {'events': 2, 'sumw': 1.5}
    """

    def __init__(self, events: int) -> None:
        self.names = ["read"]
        self.alive = np.ones(events, bool)
        self.passed = np.zeros(events, np.int8)
        self.status = np.zeros(events, np.int8)
        self.within_cuts = np.ones(events, bool)
        self.causes: set[str] = set()
        self._has_bad_momenta = np.zeros(events, bool)

    def require(self, name: str, passes: Array, otherwise: Status = Status.NO_CANDIDATE) -> None:
        """Apply a cut.

        Args:
            name: Its row in the cutflow.
            passes: Marks the events that pass, among all events, alive or not.
            otherwise: The status of the events that stop here.
        """
        self.within_cuts &= passes
        self._reject(name, passes, otherwise)

    def require_finite(self, momenta: Array, weights: Array) -> None:
        """Reject events as BAD_INPUT. It is no cut on physics, so `within_cuts` stays.

        Args:
            momenta: Marks the events whose momenta are all finite.
            weights: Marks the events whose weight is finite.
        """
        self._has_bad_momenta = self.alive & ~momenta
        self._reject("finite input", momenta & weights, Status.BAD_INPUT)

    def require_scored(self, status: Array) -> None:
        """Reject the events that the model could not score. It is the last step.

        Args:
            status: The `Status` that the model gave to each event that is alive, as (alive,).
        """
        self.status[self.alive] = status
        self._end_step("in the model's range")

    def totals(self, weights: Array) -> dict[str, dict[str, float]]:
        """Count the events that are left after each step.

        Args:
            weights: The weight of every event.

        Returns:
            For each of the `names`, the number of `events` and their sum of weights, `sumw`.
        """
        counts = self._sums_after_steps(None)
        sums = self._sums_after_steps(weights)
        return {
            name: {"events": count, "sumw": float(sumw)}
            for name, count, sumw in zip(self.names, counts, sums, strict=True)
        }

    def unscored(self, weights: Array) -> dict[str, Any]:
        """Count the events that pass the cuts and still have no score, and give the causes.

        Nobody knows whether an event with an unusable momentum would have passed. So those that
        fail the cuts without it are counted apart.

        Args:
            weights: The weight of every event. One that is not finite counts as 0.

        Returns:
            The number of such `events`, `of_events` that pass the cuts; their Σ|w| as `weight`,
            `of_weight`; the number that are `undecided`, `of_read`; and the set of `causes`.
        """
        is_lost = self.within_cuts & ~self.alive
        is_undecided = self._has_bad_momenta & ~self.within_cuts
        absolute_weights = np.abs(np.where(np.isfinite(weights), weights, 0))
        causes = set(self.causes)
        if is_undecided.any() or (self.status[is_lost] == Status.BAD_INPUT.value).any():
            causes.add("a momentum, charge or weight is not finite")
        return {
            "events": int(is_lost.sum()),
            "of_events": int(self.within_cuts.sum()),
            "weight": float(absolute_weights[is_lost].sum()),
            "of_weight": float(absolute_weights[self.within_cuts].sum()),
            "undecided": int(is_undecided.sum()),
            "of_read": len(is_lost),
            "causes": causes,
        }

    def _reject(self, name: str, passes: Array, status: Status) -> None:
        """Give a status to the events that are alive and do not pass."""
        stops_here = self.alive & ~passes
        # Their status was 0, so adding sets it, without the cost of indexing by a mask.
        self.status += stops_here * np.int8(status.value)
        self._end_step(name)

    def _end_step(self, name: str) -> None:
        """Record a step, which the events that still have the status OK have passed."""
        self.names.append(name)
        self.alive = self.status == Status.OK.value
        self.passed += self.alive

    def _sums_after_steps(self, weights: Array | None) -> list[float]:
        """Sum the weights of the events that are left after each step, or count them."""
        by_last_step = np.bincount(self.passed, weights, len(self.names))
        return by_last_step[::-1].cumsum()[::-1].tolist()


def unscored_share(counts: Mapping[str, Any]) -> float:
    """Compute the share of events that `Cutflow.unscored` found lost or undecided.

    The lost ones count by number, or by weight if that gives more.
    """
    by_events = counts["events"] / (counts["of_events"] or 1)
    by_weight = counts["weight"] / (counts["of_weight"] or 1)
    undecided = counts["undecided"] / (counts["of_read"] or 1)
    return float(max(by_events, by_weight) + undecided)


def describe_unscored(counts: Mapping[str, Any]) -> str | None:
    """Say in a sentence what `Cutflow.unscored` found, or nothing if no event was lost."""
    clauses = []
    if counts["events"]:
        share = counts["events"] / counts["of_events"]
        clauses.append(
            f"{counts['events']:,} of the {counts['of_events']:,} events that pass the cuts "
            f"({100 * share:.3g}%) have no score"
        )
    if counts["undecided"]:
        clauses.append(
            f"{counts['undecided']:,} of the {counts['of_read']:,} read cannot be judged"
        )
    if not clauses:
        return None
    causes = "; ".join(sorted(counts["causes"]))
    return f"{', and '.join(clauses)}: {causes}."
