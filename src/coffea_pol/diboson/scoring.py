"""The ratios and the other output columns of candidates, and the observables made from them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.core.features import LazyFeatures
from coffea_pol.diboson.constants import STATES
from coffea_pol.inputs.source import Source

# Observables that are a sum of ratios, and those that are one such sum over another.
_SUMS = {
    **{f"r_{name}": (name,) for name in (*STATES, "interference")},
    "r_mixed": ("LT", "TL"),
}
_QUOTIENTS = {
    "LL_share": (("LL",), STATES),
    "mixed_share": (("LT", "TL"), ("LT", "TL", "TT")),
    "LT_of_mixed": (("LT",), ("LT", "TL")),
}
# Beside these, each feature is an observable.
OBSERVABLE_NAMES = (*_SUMS, *_QUOTIENTS, "channel")


class Scored(NamedTuple):
    """Candidates with their ratios.

    `features` are the process's `LazyFeatures` of the events that passed the cuts, and `rows` are
    those among them with values.
    """

    columns: Columns
    features: Any
    rows: Array

    def observable(self, name: str) -> Array | None:
        """Return an observable of the scored events, or None if a ratio is missing."""
        if name in _SUMS:
            return self._sum_of(_SUMS[name])
        if name in _QUOTIENTS:
            part, whole = map(self._sum_of, _QUOTIENTS[name])
            if part is None or whole is None:
                return None
            with np.errstate(all="ignore"):
                return part / whole
        if name == "channel":
            return self.columns.values[name].astype(float)
        return self.features[name][self.rows]

    def _sum_of(self, states: tuple[str, ...]) -> Array | None:
        ratios = self.columns.values
        if not set(states) <= set(ratios):
            return None
        return np.sum([ratios[state] for state in states], axis=0, dtype=float)


def scored_candidates(
    source: Source,
    cutflow: Cutflow,
    ratios: Columns,
    features: LazyFeatures,
    stored_features: Sequence[str],
    of_candidates: Mapping[str, Array],
) -> Scored:
    """Make the columns of a chunk, and add the scoring to its cutflow.

    `ratios`, `features` and the further columns `of_candidates` are those of the events that are
    alive in the cutflow.
    """
    cutflow.require_scored(ratios.status)
    rows = np.flatnonzero(ratios.good)
    values = {
        **{name: ratio.astype(np.float32, copy=False) for name, ratio in ratios.values.items()},
        **{name: features[name][rows].astype(np.float32) for name in stored_features},
        **{name: column[rows] for name, column in of_candidates.items()},
    }
    always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
    return Scored(Columns(cutflow.status, values, always), features, rows)
