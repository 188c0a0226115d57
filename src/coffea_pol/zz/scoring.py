"""The ratios and the other output columns of ZZ candidates, and the observables made from them."""

from typing import NamedTuple

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns
from coffea_pol.core.cutflow import Cutflow
from coffea_pol.inputs.source import Source
from coffea_pol.physics.particles import INDEX, Accepted
from coffea_pol.zz import selection
from coffea_pol.zz.constants import STATES
from coffea_pol.zz.observables import FEATURE_NAMES, LEPTONS, ZZFeatures
from coffea_pol.zz.ratios import RatioSource, ratio_columns

_STORED_FEATURES = ("m_z1", "m_z2", "m4l", "cos_theta_star_1", "cos_theta_star_2")
# Observables that are a sum of ratios, and those that are one such sum over another.
_SUMS = {
    **{f"r_{name}": (name,) for name in (*STATES, "interference")},
    "r_mixed": ("LT", "TL"),
}
_QUOTIENTS = {"LL_share": (("LL",), STATES), "mixed_share": (("LT", "TL"), ("LT", "TL", "TT"))}
OBSERVABLE_NAMES = (*_SUMS, *_QUOTIENTS, "channel", *FEATURE_NAMES)


class Scored(NamedTuple):
    """Candidates with their ratios.

    `features` covers the events that passed the cuts, and `rows` are those among them with values.
    """

    columns: Columns
    features: ZZFeatures
    rows: Array

    def observable(self, name: str) -> Array | None:
        """Return one of OBSERVABLE_NAMES for the scored events, or None if a ratio is missing."""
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


def score(
    source: Source,
    leptons: Accepted,
    candidates: selection.Quadruplets,
    cutflow: Cutflow,
    ratio_source: RatioSource,
    *,
    at_threshold: bool,
) -> Scored:
    """Give ratios to the events that are alive in the cutflow, and add that step to it."""
    passed = np.flatnonzero(cutflow.alive)
    lepton_rows = candidates.rows.take(passed, axis=0)
    features = ZZFeatures(selection.momenta_of(leptons.rows, lepton_rows), source.sqrt_s[passed])
    ratios = ratio_columns(ratio_source, features, at_threshold=at_threshold)
    cutflow.require_scored(ratios.status)
    scored = np.flatnonzero(ratios.good)
    indices = leptons.rows[:, INDEX].astype(np.int32)[lepton_rows.take(scored, axis=0)]
    values = {
        **{name: ratio.astype(np.float32, copy=False) for name, ratio in ratios.values.items()},
        **{name: features[name][scored].astype(np.float32) for name in _STORED_FEATURES},
        "channel": candidates.channel[passed[scored]],
        **{name: indices[:, i].copy() for i, name in enumerate(LEPTONS)},
    }
    always = {"sqrt_s": source.sqrt_s.astype(np.float32)}
    return Scored(Columns(cutflow.status, values, always), features, scored)
