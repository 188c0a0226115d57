"""Named cuts, applied in order."""

import numpy as np

from coffea_pol.core.columns import Status
from coffea_pol.core.kinematics import Array


class Cutflow:
    """`passed` counts the cuts that each event survived; `status` says why it stopped."""

    def __init__(self, events: int) -> None:
        self.names = ["read"]
        self.alive = np.ones(events, bool)
        self.passed = np.zeros(events, np.int8)
        self.status = np.zeros(events, np.int8)

    def require(self, name: str, passes: Array, otherwise: Status = Status.NO_CANDIDATE) -> None:
        self.status += (self.alive & ~passes) * np.int8(otherwise.value)
        self._close(name)

    def require_scored(self, status: Array) -> None:
        """The last step: take the status that the model gave to each surviving event."""
        self.status[self.alive] = status
        self._close("in the model's range")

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
