"""Polarisation ratios of four leptons, exactly from the amplitudes or quickly from a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from coffea_pol.core.arrays import Array
from coffea_pol.core.columns import Columns, Status, statuses
from coffea_pol.inference.model import Task
from coffea_pol.zz import one_loop, spin_density
from coffea_pol.zz.constants import PAIR_MASS_WINDOW, STATES, THRESHOLD
from coffea_pol.zz.observables import (
    DECAY_1,
    DECAY_2,
    FEATURE_NAMES,
    FRAME,
    PRODUCTION_ANGLES,
    Features,
)

Order = Literal["lo", "nlo"]
TASK = Task("zz", FRAME, FEATURE_NAMES, ("LL",), ("LT", "TL", "TT", "LL_error"))
# With the decay directions, these fix an event in the double-pole approximation.
PRODUCTION = ("m4l_on_shell", "pt4l", "y4l", "sqrt_s", *PRODUCTION_ANGLES)

_BATCH = 20_000


class RatioSource(Protocol):
    """A model, or the amplitudes."""

    def covers(self, features: Mapping[str, Array]) -> Array: ...

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]: ...


@dataclass(frozen=True)
class Amplitudes:
    order: Order

    def covers(self, features: Mapping[str, Array]) -> Array:
        low, high = PAIR_MASS_WINDOW
        inside = features["x_max"] < 1
        for mass in (features["m_z1"], features["m_z2"]):
            inside &= (mass >= low) & (mass <= high)
        if self.order == "nlo":
            inside &= features["m4l"] <= one_loop.MAX_M4L
        return inside

    def production(self, points: Array) -> tuple[Array, Array]:
        """Spin-density coefficients and one-loop factors, for rows of PRODUCTION."""
        if self.order == "lo":
            points = points.copy()
            points[:, PRODUCTION.index("pt4l")] = 0
            factors = np.ones((len(STATES), len(points)))
        else:
            cos_theta = points[:, PRODUCTION.index("cos_theta")]
            factors = one_loop.one_loop_factors(points[:, 0], cos_theta)
        return spin_density.hadronic_coefficients(points), factors

    def __call__(self, features: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        rows = np.flatnonzero(chosen)
        ratios = np.empty((len(STATES), len(rows)))
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            points, decay_1, decay_2 = (
                np.array([features[name][batch] for name in names])
                for names in (PRODUCTION, DECAY_1, DECAY_2)
            )
            ratios[:, start : start + _BATCH] = decayed(
                *self.production(points.T), decay_1, decay_2
            )
        return dict(zip(STATES, ratios, strict=True))


def decayed(coefficients: Array, factors: Array, decay_1: Array, decay_2: Array) -> Array:
    """The four ratios, (4, events), for these ℓ⁺ directions."""
    states, unpolarised = spin_density.squared_amplitudes(coefficients, decay_1, decay_2)
    return one_loop.apply_factors(states / unpolarised, factors)


def ratio_columns(source: RatioSource, features: Features, *, at_threshold: bool) -> Columns:
    """With `at_threshold`, events below 2 M_Z get the value at 2 M_Z in place of a status."""
    status = statuses(
        len(features.leptons),
        (~np.isfinite(np.einsum("nlc->n", features.leptons)), Status.BAD_INPUT),
        (~source.covers(features), Status.OUT_OF_RANGE),
        ((features["m4l"] < THRESHOLD) & (not at_threshold), Status.BELOW_THRESHOLD),
    )
    ratios = source(features, status == Status.OK.value)
    columns = Columns(
        status, ratios, {"sqrt_s": features["sqrt_s"].astype(np.float32)}
    ).finite_only()
    if set(STATES) <= set(ratios):
        columns.values["interference"] = 1 - np.sum([columns.values[s] for s in STATES], axis=0)
    return columns
