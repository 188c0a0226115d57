"""Named cuts, applied in order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Status


class Cutflow:
    """`passed` counts the cuts that each event survived; `status` says why it stopped.

    `within_cuts` marks the events that pass the cuts on physics, whether they got a score or not,
    and `causes` say why some did not.
    """

    def __init__(self, events: int) -> None:
        self.names = ["read"]
        self.alive = np.ones(events, bool)
        self.passed = np.zeros(events, np.int8)
        self.status = np.zeros(events, np.int8)
        self.within_cuts = np.ones(events, bool)
        self.causes: set[str] = set()
        self._unusable = np.zeros(events, bool)

    def require(self, name: str, passes: Array, otherwise: Status = Status.NO_CANDIDATE) -> None:
        self.within_cuts &= passes
        self._reject(name, passes, otherwise)

    def require_finite(self, momenta: Array, weights: Array) -> None:
        """Reject the events whose momenta or whose weight are not finite."""
        self._unusable = self.alive & ~momenta
        self._reject("finite input", momenta & weights, Status.BAD_INPUT)

    def require_scored(self, status: Array) -> None:
        """The last step: take the status that the model gave to each surviving event."""
        self.status[self.alive] = status
        self._close("in the model's range")

    def unscored(self, weights: Array) -> dict[str, Any]:
        """Count the events that pass the cuts and still have no score, and give the causes.

        Nobody knows whether an event with an unusable momentum would have passed. So those that
        fail the cuts without it are counted apart, as `undecided`.
        """
        lost = self.within_cuts & ~self.alive
        undecided = self._unusable & ~self.within_cuts
        sizes = np.abs(np.where(np.isfinite(weights), weights, 0))
        causes = set(self.causes)
        if undecided.any() or (self.status[lost] == Status.BAD_INPUT.value).any():
            causes.add("a momentum, charge or weight is not finite")
        return {
            "events": int(lost.sum()),
            "of_events": int(self.within_cuts.sum()),
            "weight": float(sizes[lost].sum()),
            "of_weight": float(sizes[self.within_cuts].sum()),
            "undecided": int(undecided.sum()),
            "of_read": len(lost),
            "causes": causes,
        }

    def _reject(self, name: str, passes: Array, status: Status) -> None:
        self.status += (self.alive & ~passes) * np.int8(status.value)
        self._close(name)

    def _close(self, name: str) -> None:
        self.names.append(name)
        self.alive = self.status == Status.OK.value
        self.passed += self.alive

    def totals(self, weights: Array) -> dict[str, dict[str, float]]:
        events, sumw = (
            np.bincount(self.passed, w, len(self.names))[::-1].cumsum()[::-1].tolist()
            for w in (None, weights)
        )
        return {
            name: {"events": count, "sumw": float(total)}
            for name, count, total in zip(self.names, events, sumw, strict=True)
        }


def unscored_share(counts: Mapping[str, Any]) -> float:
    """Give the share that `Cutflow.unscored` found lost, by events or by weight if that is more."""
    by_events = counts["events"] / (counts["of_events"] or 1)
    by_weight = counts["weight"] / (counts["of_weight"] or 1)
    return float(max(by_events, by_weight) + counts["undecided"] / (counts["of_read"] or 1))


def describe_unscored(counts: Mapping[str, Any]) -> str | None:
    """Say in a sentence what `Cutflow.unscored` found, or nothing if no event was lost."""
    parts = []
    if counts["events"]:
        share = counts["events"] / counts["of_events"]
        parts.append(
            f"{counts['events']:,} of the {counts['of_events']:,} events that pass the cuts "
            f"({100 * share:.3g}%) have no score"
        )
    if counts["undecided"]:
        parts.append(f"{counts['undecided']:,} of the {counts['of_read']:,} read cannot be judged")
    if not parts:
        return None
    return f"{', and '.join(parts)}: {'; '.join(sorted(counts['causes']))}."
